/** All that is known of one backend's health, in one small machine for each question. */
import { SLOW_PROBE_SHARE } from '../timings.js';
import type { Turn } from '../turn.js';
import type { Fault } from './faults.js';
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
    return this.reads.hasLagged(now) || this.writes.hasLagged(now);
  }

  stallMs({ settings }: Turn): number {
    return this.roundTrip.stallMs(settings.stallTimeout);
  }

  /** It stretches with the round trip, since a life probe's handshake would slow a slow server more. */
  slowProbeMs(turn: Turn): number {
    return this.roundTrip.stretch(this.stallMs(turn) * SLOW_PROBE_SHARE);
  }
}
