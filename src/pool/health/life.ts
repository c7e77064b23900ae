/** Whether the server answers at all, and whether it takes new connections. */
import { formatDuration } from '../../values/duration.js';
import { LATE_SHARE } from '../timings.js';

export interface Doubt {
  /** First the kept connection has its chance, and from `redialAt` a new one has. */
  readonly stage: 'raised' | 'redialing' | 'silent';
  /** After a failure, new clients go elsewhere at once. After silence, only once a probe is silent too. */
  readonly cause: 'silence' | 'failure' | 'no route';
  readonly reason: string;
  /** When the first unanswered byte was sent. */
  readonly since: number;
  readonly raisedAt: number;
  readonly redialAt: number;
}

export class Life {
  doubt: Doubt | undefined;
  /** It is hidden if the kept connection still works, and then only a life probe can end it. */
  refusal: Readonly<{ reason: string; since: number; isHidden: boolean }> | undefined;
  firstHeardAt = Infinity;
  heardAt = -Infinity;
  /** When the last life probe that was answered was sent. */
  admittedAt = -Infinity;
  /** Set while a life probe must show that new connections work. */
  questionedAt: number | undefined;
  /** When that, or a doubt, last went unsettled, because this machine could not send the probe. */
  unsettledAt = -Infinity;

  get isSilent(): boolean {
    return this.doubt?.stage === 'silent';
  }

  /** When a life probe was sent to settle the open doubt. */
  get redialedAt(): number | undefined {
    return this.doubt?.stage === 'raised' ? undefined : this.doubt?.redialAt;
  }

  /** Why new clients should go elsewhere meanwhile, if they should. */
  get suspicion(): string | undefined {
    const { doubt } = this;
    return doubt?.stage === 'raised' && doubt.cause === 'silence' ? undefined : doubt?.reason;
  }

  /** When `timedOut` is due. */
  deadline(stallMs: number, pausedAt: number): number {
    if (!this.doubt || this.isSilent) return Infinity;
    const { stage, since, redialAt } = this.doubt;
    if (stage === 'raised') return redialAt;
    // A pause may have kept the probe from leaving, so its time starts again, up to the stall time-out.
    const askedAt = Math.max(redialAt, Math.min(pausedAt, since + stallMs));
    return Math.max(since + stallMs, askedAt + stallMs * LATE_SHARE);
  }

  /** A later doubt does not start the clock of an earlier one again. */
  doubted(doubt: Omit<Doubt, 'stage'>): void {
    this.doubt ??= { ...doubt, stage: 'raised' };
  }

  questioned(now: number): void {
    this.questionedAt ??= now;
  }

  timedOut(now: number, stallMs: number): void {
    const { doubt } = this;
    if (doubt?.stage === 'raised') {
      this.doubt = { ...doubt, stage: 'redialing', redialAt: now };
    } else if (doubt) {
      const reason =
        doubt.cause === 'no route' ? doubt.reason : `silent for ${formatDuration(stallMs)}`;
      this.doubt = { ...doubt, stage: 'silent', reason };
      this.questionedAt = this.refusal = undefined;
    }
  }

  /** `lifeSentAt` is given for a life probe. */
  answered(now: number, lifeSentAt?: number): void {
    [this.doubt, this.heardAt] = [undefined, now];
    this.firstHeardAt = Math.min(this.firstHeardAt, now);
    if (!this.refusal?.isHidden) this.refusal = undefined;
    if (lifeSentAt === undefined) return;
    this.admittedAt = lifeSentAt;
    this.questionedAt = this.refusal = undefined;
  }

  /** The probe failed on this machine, which is no evidence against the server, so the doubt ends. */
  couldNotAsk(now: number): void {
    if (this.doubt || this.questionedAt !== undefined) this.unsettledAt = now;
    this.doubt = this.questionedAt = undefined;
    this.heardAt = now;
  }

  refused(why: string, isHidden: boolean, now: number): void {
    // "Connection refused" is clear without a prefix.
    const reason = isHidden && why !== 'connection refused' ? `new connections fail: ${why}` : why;
    if (!isHidden) [this.doubt, this.heardAt] = [undefined, -Infinity];
    this.refusal = { reason, since: this.refusal?.since ?? now, isHidden };
    this.questionedAt = undefined;
  }

  /** A route can be back in a moment, so the server is down only after the stall time-out. */
  hadNoRoute(reason: string, sentAt: number, now: number): void {
    this.questionedAt = this.refusal = undefined;
    if (this.isSilent) return;
    const { since = now, raisedAt = now } = this.doubt ?? {};
    const redialAt = this.redialedAt ?? sentAt;
    this.doubt = { stage: 'redialing', cause: 'no route', reason, since, raisedAt, redialAt };
  }
}
