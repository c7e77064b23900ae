/**
 * All that is known of one backend's health: a machine for each question, and the verdict that
 * follows. answers.ts brings the probes' results here, and timers.ts the passing of time.
 */
import { BLIND_MS } from '../timings.js';
import type { Turn } from '../turn.js';
import type { Health } from '../types.js';
import { Admission } from './admission.js';
import { Flapping } from './flapping.js';
import { Life } from './life.js';
import { Probes, type SendProbe } from './probes.js';
import { Readiness, type GoodAnswer } from './readiness.js';
import { RoundTrip } from './round-trip.js';
import { Speed, type Lag } from './speed.js';
import { Standing, type Outage } from './standing.js';
import { Suspicions } from './suspicions.js';

export interface Verdict {
  readonly health: Health;
  readonly reason: string;
}

const FLAPPING: Outage = { health: 'unready', reason: 'flapping: its checks keep failing' };

export class Evidence {
  readonly life = new Life();
  readonly readiness = new Readiness();
  readonly admission = new Admission();
  readonly speed = new Speed();
  readonly flapping = new Flapping();
  readonly standing = new Standing();
  readonly roundTrip = new RoundTrip();
  readonly suspicions = new Suspicions();
  readonly probes: Probes;
  /** While this machine cannot send a probe: since when, and why. */
  private blindness: { readonly since: number; readonly reason: string } | undefined;

  constructor(send: SendProbe) {
    this.probes = new Probes(send);
  }

  // Questions

  get hidesReadiness(): boolean {
    return this.readiness.good?.result.kind === 'hidden';
  }

  get whyBlind(): string | undefined {
    return this.blindness?.reason;
  }

  verdict(now: number): Verdict {
    const { standing, readiness, life, blindness } = this;
    if (standing.outage) return standing.outage;
    if (readiness.failure) return { health: 'suspect', reason: readiness.failure.reason };
    const result = readiness.good?.result;
    if (blindness && (!result || now - blindness.since >= BLIND_MS)) {
      return { health: 'unknown', reason: `cannot be probed: ${blindness.reason}` };
    }
    if (!result) return { health: 'unknown', reason: 'not yet probed' };
    if (life.suspicion !== undefined) return { health: 'suspect', reason: life.suspicion };
    const reason =
      result.kind === 'ready' ? result.reason : `readyz ${result.status}: readiness is hidden`;
    return { health: 'ready', reason };
  }

  /** Whether it is ready, about as fast as usual, and has had no trouble for a while. */
  isCalm(now: number): boolean {
    const isReady = this.readiness.good !== undefined && this.life.suspicion === undefined;
    return isReady && this.roundTrip.isAsFastAsUsual && this.standing.isUntroubled(now);
  }

  stallMs({ settings }: Turn): number {
    return this.roundTrip.stallMs(settings.stallTimeout);
  }

  // Facts that concern more than one machine

  /** Whether this machine could send a probe; if not, why. */
  probed(localFailure: string | undefined, now: number): void {
    const since = this.blindness?.since ?? now;
    this.blindness = localFailure === undefined ? undefined : { since, reason: localFailure };
  }

  /** A good check counts towards a return only once the faults that it cannot see are gone. */
  checkPassed(good: GoodAnswer, { now, settings }: Turn): void {
    const { readiness, admission, speed, flapping, standing, probes } = this;
    readiness.passed(good);
    flapping.passed(now);
    if (!settings.requestProbes) speed.forget(now);
    if (admission.whyClosed !== undefined) {
      standing.wentOut({ health: 'down', reason: admission.whyClosed }, now);
      if (probes.sentAt('life') === undefined) probes.send('life', now);
    } else if (speed.slowness) {
      standing.wentOut({ health: 'unready', reason: speed.slowness.reason }, now);
      this.timeRequestSince(speed.retestAt, now);
    } else if (flapping.name === 'flapping') {
      standing.wentOut(FLAPPING, now);
    } else {
      standing.passed(now);
    }
  }

  checkFailed(reason: string, sentAt: number, now: number): void {
    const { readiness, flapping, standing } = this;
    if (readiness.good?.result.kind === 'ready') flapping.lapsed(now);
    readiness.failed(reason, sentAt, now);
    if (flapping.name === 'flapping' && readiness.name !== 'unready') {
      standing.wentOut(FLAPPING, now);
    } else if (readiness.name === 'unready' || standing.outage) {
      standing.wentOut({ health: 'unready', reason }, now);
    } else {
      standing.troubled(now);
    }
  }

  newConnectionFailed(why: string, now: number): void {
    // Of a server that has died, that says enough.
    const reason = why === 'connection refused' ? why : `new connections fail: ${why}`;
    this.admission.failed(reason);
    this.standing.wentOut({ health: 'down', reason }, now);
  }

  requestLagged(sentAt: number, lag: Lag, now: number): void {
    this.speed.lagged(sentAt, lag, now);
    this.standing.troubled(now);
  }

  /** Another server served a real request while this one did not. */
  outpaced(reason: string, now: number): void {
    this.speed.outpaced(reason, now);
    this.standing.wentOut({ health: 'unready', reason }, now);
  }

  // What other rules may ask for

  /** Opens a new connection to the server, unless one is being tried or it is out already. */
  testAdmission(now: number): void {
    if (this.admission.name !== 'open' || this.standing.outage) return;
    this.admission.questioned(now);
    this.probes.send('life', now);
  }

  /** Times a real request, unless one has been sent since this time. */
  timeRequestSince(time: number, now: number): void {
    const sentAt = this.probes.sentAt('request') ?? this.speed.sentAt;
    if (sentAt < time && time <= now) this.probes.send('request', now);
  }

  /** Forgets how long the trouble has lasted, so that it must be shown again. */
  lookAgain(now: number): void {
    this.life.lookAgain(now);
    if (this.readiness.failure) this.readiness.forget();
    this.speed.lookAgain();
    if (this.speed.slowness) this.probes.send('request', now);
    this.probes.askBy(now);
  }
}
