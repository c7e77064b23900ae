/** How the server does on one kind of real request. Only a quicker server can make it `slow`. */
import { GUESS_GAPS, MEMORY_MS } from '../timings.js';
import { Inquiry } from './inquiry.js';

export interface Lag {
  readonly reason: string;
  /** Infinity for a request that failed, and undefined for one that is still under way. */
  readonly ms: number | undefined;
  readonly seenAt: number;
  /** When the first of the requests that have lagged one after another was sent. */
  readonly since: number;
}

export class Speed {
  readonly inquiry = new Inquiry();
  /** When the last request was sent. It was quick, or it lagged, or it could not be timed. */
  sentAt = -Infinity;
  quickMs: number | undefined;
  lag: Lag | undefined;
  /** Set from when another server has outpaced it, until it no longer lags. */
  slow: { readonly reason: string; readonly retests: number } | undefined;
  /** Until when a lag could have gone unseen, because this machine could not send the request. */
  unseenUntil = -Infinity;

  constructor(readonly probe: 'request' | 'write') {}

  hasLagged(now: number): boolean {
    return this.lag !== undefined && now - this.lag.seenAt < MEMORY_MS;
  }

  served(sentAt: number, ms: number): void {
    [this.sentAt, this.quickMs, this.lag, this.slow] = [sentAt, ms, undefined, undefined];
    this.unseenUntil = Math.min(this.unseenUntil, sentAt);
    this.inquiry.cleared(sentAt);
  }

  lagged(sentAt: number, how: string, ms: number | undefined, now: number): void {
    const { lag, slow } = this;
    const isSameInquiry = this.sentAt >= (this.inquiry.open?.since ?? Infinity);
    // The ration can hold back the next inquiry this long, so only a longer gap ends a run of lags.
    const follows = isSameInquiry || sentAt - this.sentAt <= GUESS_GAPS.inquiry.maxMs;
    const reason = `${this.probe === 'write' ? 'a write to the Lease' : 'a real request'} ${how}`;
    this.lag = { reason, ms, seenAt: now, since: lag && follows ? lag.since : sentAt };
    if (slow && sentAt > this.sentAt) this.slow = { ...slow, retests: slow.retests + 1 };
    [this.sentAt, this.quickMs] = [sentAt, undefined];
    this.inquiry.lagged(sentAt, now);
  }

  outpaced(reason: string): void {
    if (this.lag) this.slow ??= { reason, retests: 0 };
    this.inquiry.drop();
  }

  /** No such request is allowed, or the server could not be asked. */
  forget(sentAt: number): void {
    this.sentAt = sentAt;
    this.quickMs = this.lag = this.slow = undefined;
    this.inquiry.drop();
  }
}
