/** One backend's probes: those under way, and when the next is due. Nothing else sends one. */
import { backoffMs, jittered, type Random } from '../../values/backoff.js';
import { UNSETTLED } from '../timings.js';
import type { ProbeKind, ProbeResult } from '../types.js';

export interface Probe {
  readonly kind: ProbeKind;
  readonly sentAt: number;
  /** Whether it repeats, on a connection that has just answered, one that was overtaken. */
  readonly isRepeat: boolean;
}

/** Sends the probe, and returns a function that abandons it. */
export type SendProbe = (probe: Probe) => () => void;

/** An `overtaken` readiness probe waits on a connection that is no longer the kept one. */
type Lane = ProbeKind | 'overtaken';
const LANES: readonly Lane[] = ['readiness', 'overtaken', 'life', 'request'];

/** How soon the next readiness probe follows an answer. None is slower than the interval. */
export type Pace =
  | { readonly name: 'quiet' }
  | { readonly name: 'within'; readonly ms: number }
  /** Close together at first, and further apart for as long as the answer stays the same. */
  | { readonly name: 'backing off'; readonly maxMs: number };

export class Probes {
  private readonly underWay = new Map<Lane, { probe: Probe; abandon: () => void }>();
  private nextAt = -Infinity;
  private askedAt = -Infinity;
  private streak: { readonly of: ProbeResult['kind']; readonly length: number } | undefined;

  constructor(private readonly sendProbe: SendProbe) {}

  get hasBegun(): boolean {
    return this.askedAt > -Infinity;
  }

  /** When a readiness probe is to be sent; never while one is under way. */
  get dueAt(): number {
    return this.underWay.has('readiness') ? Infinity : this.nextAt;
  }

  /** When the probe that is under way in that lane was sent. */
  sentAt(lane: Lane): number | undefined {
    return this.underWay.get(lane)?.probe.sentAt;
  }

  /** Whether a new connection has answered while a readiness probe that is under way did not. */
  get hasOvertaken(): boolean {
    return (
      this.underWay.has('overtaken') || this.underWay.get('readiness')?.probe.isRepeat === true
    );
  }

  /** When the oldest probe under way was sent; Infinity if there is none. */
  get oldestSentAt(): number {
    let oldest = Infinity;
    for (const { probe } of this.underWay.values()) oldest = Math.min(oldest, probe.sentAt);
    return oldest;
  }

  /** Sends a probe, in place of one of its kind that is under way. */
  send(kind: ProbeKind, now: number, isRepeat = false): void {
    this.abandon(kind);
    const probe = { kind, sentAt: now, isRepeat };
    this.underWay.set(kind, { probe, abandon: this.sendProbe(probe) });
    if (kind === 'readiness') this.askedAt = now;
  }

  /** A life probe is back before an older readiness probe, whose connection may be lost. Asks again. */
  overtake(lifeSentAt: number, now: number): void {
    const waiting = this.underWay.get('readiness');
    if (!waiting || waiting.probe.sentAt > lifeSentAt) return;
    this.abandon('overtaken');
    this.underWay.set('overtaken', waiting).delete('readiness');
    this.send('readiness', now, true);
  }

  /** Returns whether the probe was still under way. */
  finish(probe: Probe): boolean {
    const lane = LANES.find((one) => this.underWay.get(one)?.probe === probe);
    return lane !== undefined && this.underWay.delete(lane);
  }

  /** Gives up the probes that were sent by this time. */
  abandonUpTo(time: number): void {
    for (const [lane, { probe }] of this.underWay) if (probe.sentAt <= time) this.abandon(lane);
  }

  /** Has a readiness probe sent at this time, unless one has been since. */
  askSince(time: number): void {
    if (this.askedAt < time) this.askBy(time);
  }

  askBy(time: number): void {
    this.nextAt = Math.min(this.nextAt, time);
  }

  askAt(time: number): void {
    this.nextAt = time;
  }

  /** Sets the time of the next readiness probe, after this answer to the last. */
  pace(pace: Pace, after: ProbeResult, intervalMs: number, now: number, random: Random): void {
    const length = this.streak?.of === after.kind ? this.streak.length + 1 : 0;
    this.streak = { of: after.kind, length };
    let waitMs = Infinity;
    if (pace.name === 'within') waitMs = pace.ms;
    if (pace.name === 'backing off') {
      waitMs = backoffMs({ firstMs: UNSETTLED.firstMs, maxMs: pace.maxMs }, length, random);
    }
    this.nextAt = now + Math.min(waitMs, jittered(intervalMs, random));
  }

  private abandon(lane: Lane): void {
    this.underWay.get(lane)?.abandon();
    this.underWay.delete(lane);
  }
}
