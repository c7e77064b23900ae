/** Whether a waiting connection's bytes reach its server, by the kernel's count of tries. */
import { doubled } from '../../values/backoff.js';
import type { Connection } from '../backend.js';
import { INSPECTION } from '../timings.js';
import type { Wait } from './flow.js';

// With a tenth of all packets lost, so many tries in a row fail once in about 50,000 requests.
const ENOUGH_TRIES = 3;
// The kernel's next try is then over 25 s after its last, which no heartbeat can wait for.
const HOPELESS_TRIES = 7;
// The kernel waits at least this long for an acknowledgement, and twice as long after each try.
const FIRST_RETRANSMIT_MS = 200;

type State =
  /** `looks` counts the inspections in a row that found nothing wrong. */
  | { readonly name: 'acknowledged'; readonly since: number; readonly looks: number }
  | { readonly name: 'retransmitting'; readonly since: number }
  /** A new connection to the same server has worked, and this one had failed `atProof` times by then. */
  | { readonly name: 'alone'; readonly atProof: number; readonly count: number }
  | { readonly name: 'lost'; readonly why: string; readonly foundAt: number };

export class Delivery {
  state: State = { name: 'acknowledged', since: -Infinity, looks: 0 };
  /** When the kernel last answered; Infinity while it is being asked. */
  private inspectedAt = -Infinity;
  private pausedAt = -Infinity;

  constructor(readonly connection: Connection) {}

  /** When to ask the kernel next. Once the last request is long acknowledged, there is no need. */
  deadline({ lastAskedAt }: Wait): number {
    const { state, inspectedAt } = this;
    if (state.name !== 'acknowledged') return inspectedAt + INSPECTION.firstMs;
    if (inspectedAt > lastAskedAt + INSPECTION.maxMs) return Infinity;
    return inspectedAt + doubled(INSPECTION, state.looks);
  }

  inspecting(pausedAt: number): void {
    [this.inspectedAt, this.pausedAt] = [Infinity, pausedAt];
  }

  inspected(count: number, wait: Wait, hasLostAddress: () => boolean, now: number): void {
    const { state } = this;
    const { life, penalty } = this.connection.backend.evidence;
    this.inspectedAt = now;
    if (state.name === 'acknowledged') {
      this.state =
        count === 0 ? { ...state, looks: state.looks + 1 } : { name: 'retransmitting', since: now };
    } else if (count === 0) {
      this.state = { name: 'acknowledged', since: now, looks: 0 };
    } else if (state.name === 'retransmitting' && life.admittedAt >= state.since) {
      this.state = hasLostAddress()
        ? { name: 'lost', why: 'this machine no longer has its address', foundAt: now }
        : { name: 'alone', atProof: count, count };
    } else if (state.name === 'alone') {
      // The tries may have begun before the wait, since bytes from the server start that anew.
      const triedSince = Math.min(wait.since, now - FIRST_RETRANSMIT_MS * (2 ** count - 1));
      // The count may be left over from the server's trouble, or from a loss that apilb missed.
      const wasTroubled =
        Math.max(penalty.troubledAt, life.unsettledAt, this.pausedAt) >= triedSince;
      const isCalm = now >= penalty.calmAt;
      // The count of the last look is judged, since the newest try may yet be acknowledged.
      const isOwnFault = !wasTroubled || state.count > state.atProof;
      const isEnough = state.count >= ENOUGH_TRIES + Number(!isCalm);
      const isLost = (isOwnFault && isEnough) || (isCalm && state.count >= HOPELESS_TRIES);
      this.state = isLost
        ? { name: 'lost', why: 'its bytes go unacknowledged', foundAt: now }
        : { ...state, count };
    }
  }

  /** The server itself is in trouble, so what was shown of this one connection no longer holds. */
  serverTroubled(now: number): void {
    if (this.state.name !== 'acknowledged') this.state = { name: 'retransmitting', since: now };
  }
}
