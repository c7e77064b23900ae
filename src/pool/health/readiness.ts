/** What /readyz says. One failed check may be a blip, so it takes two to make a server unready. */
import { CONFIRM, ETCD_CHECK, GUESS_GAPS, HUNG_REQUEST_MS } from '../timings.js';
import type { ProbeResult } from '../types.js';
import type { Flow } from './flow.js';
import type { Penalty } from './penalty.js';
import { Ration } from './ration.js';

interface Good {
  readonly name: 'good';
  readonly result: ProbeResult & { readonly kind: 'ready' | 'hidden' };
  readonly sentAt: number;
  readonly at: number;
  /** A request hangs, so checks are repeated for as long as the 200 may come from the server's cache. */
  readonly hung?: Flow;
}

interface Failure {
  readonly name: 'failing';
  readonly reason: string;
  /** No later than this, the fault had begun. */
  readonly faultBy: number;
  readonly since: number;
  /** From `confirmsAt`, a check that fails or hangs confirms the first. */
  readonly confirmsAt: number;
  readonly confirmedAt?: number;
  /** Whether it followed a 200, and whether it did so for the third time in a short while. */
  readonly isLapse: boolean;
  readonly isFlap: boolean;
  /** When the last check was sent, if it found etcd well. Such a server may still serve. */
  readonly hadEtcdAt: number | undefined;
}

export class Readiness {
  state: Good | Failure | { readonly name: 'unknown' | 'shutting-down' } = { name: 'unknown' };
  private readonly rechecks = new Ration(GUESS_GAPS.recheck);

  constructor(private readonly penalty: Penalty) {}

  get good(): Good | undefined {
    return this.state.name === 'good' ? this.state : undefined;
  }

  get failure(): Failure | undefined {
    return this.state.name === 'failing' ? this.state : undefined;
  }

  get confirmsAt(): number | undefined {
    return this.failure?.confirmedAt === undefined ? this.failure?.confirmsAt : undefined;
  }

  requestHung(hung: Flow, now: number): void {
    const { good, rechecks } = this;
    if (good?.result.kind !== 'ready' || good.hung || now < rechecks.opensAt) return;
    rechecks.use(now);
    this.state = { ...good, hung };
  }

  /** Stops rechecking once the request is answered, or the server's cache has expired. */
  review(): void {
    const { good } = this;
    if (good?.hung && good.sentAt >= (good.hung.waitingSince() ?? -Infinity) + ETCD_CHECK.staleMs)
      this.state = { ...good, hung: undefined };
  }

  passed(result: Good['result'], sentAt: number, at: number): void {
    const { failure, good } = this;
    if (failure?.isLapse) this.penalty.lapsed(failure.since, at);
    else if (failure) this.penalty.troubled(failure.since, at);
    const hung = result.kind === 'ready' ? good?.hung : undefined;
    this.state = { name: 'good', result, sentAt, at, hung };
  }

  failed(reason: string, sentAt: number, now: number, hasEtcd = false): void {
    // Cached 200s use up the first seconds of a client's wait, which must not be waited twice.
    const hungSince = this.good?.hung?.waitingSince() ?? Infinity;
    const isLapse = this.good?.result.kind === 'ready';
    const first = this.failure ?? {
      faultBy: Math.min(sentAt, hungSince),
      since: now,
      confirmsAt: Math.min(now + CONFIRM.gapMs, hungSince + HUNG_REQUEST_MS),
      isLapse,
      isFlap: isLapse && this.penalty.isFlapping(now),
    };
    const confirmedAt = this.failure?.confirmedAt ?? (now < first.confirmsAt ? undefined : now);
    const hadEtcdAt = hasEtcd ? sentAt : undefined;
    this.state = { ...first, name: 'failing', reason, confirmedAt, hadEtcdAt };
  }

  became(name: 'unknown' | 'shutting-down'): void {
    this.state = { name };
  }
}
