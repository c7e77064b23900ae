import type { SimulatedLink } from './link.js';
import type { SimulatedNode } from './node.js';

// client-go pings after 30 s of silence, and waits 15 s more.
const GIVE_UP_MS = 45_000;
const REDIAL_MS = 1000;
const REQUEST_LIMIT_MS = 10_000;
const RETRY_AFTER_MS = 1000; // what a 429 asks for

/** One long-lived connection, on which a Lease is renewed, one request at a time. */
export class SimulatedKubelet {
  link!: SimulatedLink;
  connects = 0;
  /** The longest wait for one renewal, redials included. */
  longestWaitMs = 0;
  private waitingSince: number | undefined;
  private cancelTimeOut = () => {};
  private isStopped = false;

  constructor(
    readonly node: SimulatedNode,
    private readonly everyMs = 10_000,
  ) {
    this.connect();
    node.timeline.after(everyMs * node.timeline.random(), () => this.renew());
  }

  /** How long the renewal that is under way has waited. */
  get waitMs(): number {
    const { now } = this.node.timeline;
    return now - (this.waitingSince ?? now);
  }

  /** Includes a wait that is still going on. */
  get worstWaitMs(): number {
    return Math.max(this.longestWaitMs, this.waitMs);
  }

  stop(): void {
    this.isStopped = true;
    this.link.hangUp();
  }

  private connect(): void {
    if (this.isStopped) return;
    this.connects++;
    const link = (this.link = this.node.connect());
    link.onChange = () => {
      if (!link.ending) return this.send();
      link.onChange = () => {};
      this.node.timeline.after(link.server ? 0 : REDIAL_MS, () => this.connect());
    };
  }

  private renew(): void {
    this.waitingSince = this.node.timeline.now;
    this.send();
  }

  /** `silentSince` is when the first of the tries that have heard nothing was sent. */
  private send(silentSince = this.node.timeline.now): void {
    const { link, waitingSince } = this;
    const { timeline } = this.node;
    if (waitingSince === undefined || !link.server || link.ending) return;
    this.cancelTimeOut();
    const limitMs = Math.min(REQUEST_LIMIT_MS, silentSince + GIVE_UP_MS - timeline.now);
    this.cancelTimeOut = timeline.after(limitMs, () => {
      // Any server that is running answers a ping.
      const isSilent = link.loss !== undefined || link.server!.state !== 'up';
      if (isSilent && limitMs < REQUEST_LIMIT_MS) return link.hangUp();
      giveUp();
      this.send(isSilent ? silentSince : timeline.now);
    });
    const giveUp = link.request(
      (outcome) => {
        this.cancelTimeOut();
        if (outcome !== 'served') {
          this.cancelTimeOut = timeline.after(RETRY_AFTER_MS, () => this.send());
        } else if (this.waitingSince !== undefined) {
          this.longestWaitMs = this.worstWaitMs;
          this.waitingSince = undefined;
          timeline.after(waitingSince + this.everyMs - timeline.now, () => this.renew());
        }
      },
      { timeoutMs: REQUEST_LIMIT_MS },
    );
  }
}
