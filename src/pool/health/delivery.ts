/** Whether a waiting connection's bytes reach its server, by the kernel's count of retransmits. */
import { doubled } from '../../values/backoff.js';
import { INSPECTION } from '../timings.js';

// The first may have been sent before the new connection worked. The second was not.
const RETRANSMITS_AFTER_PROOF = 2;
// By then the kernel waits seconds between tries, which is too long to wait for two more.
const MANY_RETRANSMITS = 4;

type State =
  /** `looks` counts the inspections in a row that found nothing wrong. */
  | { readonly name: 'acknowledged'; readonly looks: number }
  | { readonly name: 'retransmitting'; readonly since: number }
  /** A new connection to the same server has worked, and this one had failed `count` times by then. */
  | { readonly name: 'alone'; readonly count: number }
  | { readonly name: 'lost' };

interface ServerFacts {
  /** A new connection has worked since `wantsProofSince`. */
  readonly hasProof: boolean;
  /** If not, the count may be left over from the server's own trouble. */
  readonly isCalm: boolean;
}

export class Delivery {
  private state: State = { name: 'acknowledged', looks: 0 };
  /** When the kernel last answered; Infinity while it is being asked. */
  private inspectedAt = -Infinity;

  get isLost(): boolean {
    return this.state.name === 'lost';
  }

  /** From when a new connection must have worked, while that is what it waits for. */
  get wantsProofSince(): number | undefined {
    return this.state.name === 'retransmitting' ? this.state.since : undefined;
  }

  /** When to ask the kernel. Bytes that were acknowledged well after they were sent stay so. */
  deadline(lastAskedAt: number): number {
    const { state, inspectedAt } = this;
    if (state.name !== 'acknowledged') return inspectedAt + INSPECTION.firstMs;
    if (inspectedAt > lastAskedAt + INSPECTION.maxMs) return Infinity;
    return inspectedAt + doubled(INSPECTION, Math.max(0, state.looks - 1));
  }

  inspecting(): void {
    this.inspectedAt = Infinity;
  }

  inspected(count: number, { hasProof, isCalm }: ServerFacts, now: number): void {
    const { state } = this;
    this.inspectedAt = now;
    if (count === 0) {
      this.state = {
        name: 'acknowledged',
        looks: state.name === 'acknowledged' ? state.looks + 1 : 0,
      };
    } else if (state.name === 'acknowledged') {
      this.state = { name: 'retransmitting', since: now };
    } else if (state.name === 'alone' || (state.name === 'retransmitting' && hasProof)) {
      const atProof = state.name === 'alone' ? state.count : count;
      const isLost =
        count >= atProof + RETRANSMITS_AFTER_PROOF || (isCalm && count >= MANY_RETRANSMITS);
      this.state = isLost ? { name: 'lost' } : { name: 'alone', count: atProof };
    }
  }

  /** The server itself is in trouble, so what was shown of this one connection no longer holds. */
  serverTroubled(now: number): void {
    if (this.state.name !== 'acknowledged') this.state = { name: 'retransmitting', since: now };
  }
}
