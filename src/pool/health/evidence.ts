/**
 * All that is known of one backend's health: one small machine for each question, and the verdict
 * that follows. answers.ts brings the probes' results here, and timers.ts the passing of time.
 */
import { BLIND_MS, MEMORY_MS, SLOW_PROBE_SHARE } from '../timings.js';
import type { Turn } from '../turn.js';
import type { Verdict } from '../types.js';
import { FAULTS, faultsOf, type Fault } from './faults.js';
import { Life } from './life.js';
import { Pace } from './pace.js';
import { Penalty } from './penalty.js';
import type { Probes } from './probes.js';
import { Readiness } from './readiness.js';
import { RoundTrip } from './round-trip.js';
import { Speed } from './speed.js';
import { Standing } from './standing.js';
import { Suspicions } from './suspicions.js';

export class Evidence {
  readonly life = new Life();
  readonly penalty = new Penalty();
  readonly readiness = new Readiness(this.penalty);
  readonly reads = new Speed('request');
  readonly writes = new Speed('write');
  readonly standing = new Standing(this.penalty);
  readonly roundTrip = new RoundTrip();
  readonly suspicions = new Suspicions();
  readonly pace = new Pace();
  faults: readonly Fault[] = [];
  /** While this machine cannot send a probe: since when, and why. */
  blindness: { readonly since: number; readonly reason: string } | undefined;

  constructor(readonly probes: Probes) {}

  get hidesReadiness(): boolean {
    return this.readiness.good?.result.kind === 'hidden';
  }

  /** Whether a real request has lately lagged there, and none has been quick since. */
  hasLagged(now: number): boolean {
    return [this.reads, this.writes].some(({ lag }) => lag && now - lag.seenAt < MEMORY_MS);
  }

  stallMs({ settings }: Turn): number {
    return this.roundTrip.stallMs(settings.stallTimeout);
  }

  /** It stretches with the round trip, since a life probe's handshake would slow a slow server more. */
  slowProbeMs(turn: Turn): number {
    return this.roundTrip.stretch(this.stallMs(turn) * SLOW_PROBE_SHARE);
  }

  /** Reads the faults off the machines. The gravest that is confirmed takes the server out. */
  findFaults(turn: Turn): Fault | undefined {
    this.faults = faultsOf(this, turn);
    const fault = this.faults.find(({ isConfirmed }) => isConfirmed);
    if (!fault) return undefined;
    const { kind, reason, since, speed } = fault;
    // Slowness was shown against another server, so it is no shared fault and needs no long settling.
    this.standing.wentOut({ health: FAULTS[kind].health, reason }, speed ? Infinity : since);
    return fault;
  }

  verdict(now: number): Verdict {
    const { standing, readiness, life, blindness } = this;
    if (standing.outage) return standing.outage;
    if (readiness.failure) return { health: 'suspect', reason: readiness.failure.reason };
    const result = readiness.good?.result;
    if (blindness && (!result || now - blindness.since >= BLIND_MS))
      return { health: 'unknown', reason: `cannot be probed: ${blindness.reason}` };
    if (!result) return { health: 'unknown', reason: 'not yet probed' };
    if (life.suspicion !== undefined) return { health: 'suspect', reason: life.suspicion };
    if (result.kind === 'ready') return { health: 'ready', reason: result.reason };
    const hidden = result.why ?? `readyz ${result.status}`;
    return { health: 'ready', reason: `${hidden}: readiness is hidden` };
  }
}
