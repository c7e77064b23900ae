/**
 * One backend's probes. In each turn the rules say which they need, and at its end this sends those
 * that are due. Nothing else sends one.
 */
import { PROBE_GAP_MS } from '../timings.js';
import type { Turn } from '../turn.js';
import type { ProbeKind } from '../types.js';

/** All the others in a control plane of five. Asking more would only add load. */
export const MAX_ASKED = 4;

export interface Probe {
  readonly kind: ProbeKind;
  readonly sentAt: number;
  /** Whether it repeats, on a connection that has just answered, one that was overtaken. */
  readonly isRepeat: boolean;
  /** When a life probe's dial was accepted, or a real request had a connection to go out on. */
  connectedAt?: number;
  /** Until when a proof waits to see whether it is answered. */
  awaitedUntil?: number;
}

/** An `overtaken` readiness probe waits on a connection that is no longer the kept one. */
type Lane = ProbeKind | 'overtaken';

export class Probes {
  private readonly lanes = new Map<Lane, { probe: Probe; abandon: () => void }>();
  private readonly lastSentAt = new Map<ProbeKind, number>();
  private readonly needs = new Map<ProbeKind, number>();

  /** `sendProbe` returns a function that abandons the probe. */
  constructor(private readonly sendProbe: (probe: Probe) => () => void) {}

  get hasBegun(): boolean {
    return this.lastSentAt.size > 0;
  }

  /** Whether a new connection has answered while a readiness probe that is under way did not. */
  get hasOvertaken(): boolean {
    return this.lanes.has('overtaken') || this.underWay('readiness')?.isRepeat === true;
  }

  /** When the oldest probe under way was sent; Infinity if there is none. */
  get oldestSentAt(): number {
    return Math.min(...Array.from(this.lanes.values(), ({ probe }) => probe.sentAt));
  }

  underWay(kind: ProbeKind): Probe | undefined {
    return this.lanes.get(kind)?.probe;
  }

  awaitedUntil(kind: ProbeKind): number {
    return this.underWay(kind)?.awaitedUntil ?? -Infinity;
  }

  sentAt(kind: ProbeKind): number {
    return this.lastSentAt.get(kind) ?? -Infinity;
  }

  /** A probe of this kind must be sent at this time, unless one has been since. It holds for one turn. */
  need(kind: ProbeKind, since: number): void {
    if (this.sentAt(kind) >= since) return;
    this.needs.set(kind, Math.min(since, this.needs.get(kind) ?? Infinity));
  }

  /** A new probe replaces an older one, except that a check waits for it. */
  sendDue(turn: Turn): void {
    for (const [kind, since] of this.needs) {
      if (kind === 'readiness' && this.lanes.has(kind)) continue;
      const dueAt = Math.max(since, this.sentAt(kind) + PROBE_GAP_MS[kind]);
      if (!turn.waitUntil(dueAt)) this.send({ kind, sentAt: turn.now, isRepeat: false });
    }
    this.needs.clear();
  }

  /** A life probe is back before an older readiness probe, whose connection may be lost. Asks again. */
  overtake(lifeSentAt: number, now: number): void {
    const waiting = this.lanes.get('readiness');
    if (!waiting || waiting.probe.sentAt > lifeSentAt) return;
    this.abandon('overtaken');
    this.lanes.set('overtaken', waiting).delete('readiness');
    this.send({ kind: 'readiness', sentAt: now, isRepeat: true });
  }

  /** Returns whether the probe was still under way. */
  finish(probe: Probe): boolean {
    const lane = this.lanes.get('overtaken')?.probe === probe ? 'overtaken' : probe.kind;
    return this.lanes.get(lane)?.probe === probe && this.lanes.delete(lane);
  }

  /** Gives up the probes that were sent by this time. */
  abandonUpTo(time: number): void {
    for (const [lane, { probe }] of this.lanes) if (probe.sentAt <= time) this.abandon(lane);
  }

  private send(probe: Probe): void {
    this.abandon(probe.kind);
    this.lanes.set(probe.kind, { probe, abandon: this.sendProbe(probe) });
    this.lastSentAt.set(probe.kind, probe.sentAt);
  }

  private abandon(lane: Lane): void {
    this.lanes.get(lane)?.abandon();
    this.lanes.delete(lane);
  }
}
