/**
 * All that is known of one backend's health. It passes each fact to the machines that it concerns,
 * and `verdict` reads the public health off their states.
 */
import { jittered } from '../../values/backoff.js';
import { formatDuration } from '../../values/duration.js';
import * as timings from '../timings.js';
import type { Turn } from '../turn.js';
import type { Health, ProbeResult } from '../types.js';
import { Admission } from './admission.js';
import { Flapping } from './flapping.js';
import { Life } from './life.js';
import { Probes, type Pace, type Probe, type SendProbe } from './probes.js';
import { Readiness } from './readiness.js';
import { RoundTrip } from './round-trip.js';
import { Speed } from './speed.js';
import { Standing, type Outage } from './standing.js';
import { Suspicions, type Suspicion } from './suspicions.js';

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
    if (blindness && (!result || now - blindness.since >= timings.BLIND_MS)) {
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

  // Time passes

  /** Does what is due. A probe is given up after `probeLimitMs`. */
  advance(turn: Turn, probeLimitMs: number): void {
    const { now } = turn;
    const { life, readiness, admission, probes } = this;
    const stallMs = this.stallMs(turn);
    for (const suspicion of this.suspicions.take(now)) this.suspect(suspicion, now, stallMs);
    readiness.review();
    if (now >= probes.oldestSentAt + probeLimitMs) this.giveUpProbes(probeLimitMs, turn);
    if (now >= this.probeDueAt()) probes.send('readiness', now);
    if (now >= this.slowProbeAt(stallMs)) this.doubtSlowProbe(now);
    if (now >= life.deadline(stallMs, turn.pausedAt)) this.lifeTimedOut(now, stallMs);
    if (now >= this.hangingCheckAt(stallMs)) {
      readiness.confirm(now);
      this.noteFailure(now);
    }
    if (now >= this.closesAt(stallMs)) {
      this.closeAdmission(`no answer in ${formatDuration(stallMs)}`, now);
    }
    if (now >= this.lagsAt(turn)) {
      this.lagged(probes.sentAt('request') ?? now, 'a real request hangs', undefined, now);
    }
  }

  /** When `advance` next has something to do. */
  deadline(turn: Turn, probeLimitMs: number): number {
    const stallMs = this.stallMs(turn);
    const silentAt = this.life.deadline(stallMs, turn.pausedAt);
    return Math.min(
      this.suspicions.deadline(),
      this.probes.oldestSentAt + probeLimitMs,
      this.probeDueAt(),
      this.slowProbeAt(stallMs),
      silentAt === Infinity ? silentAt : Math.min(silentAt, turn.now + timings.HEARTBEAT_MS),
      this.hangingCheckAt(stallMs),
      this.closesAt(stallMs),
      this.lagsAt(turn),
    );
  }

  stallMs({ settings }: Pick<Turn, 'settings'>): number {
    return this.roundTrip.stallMs(settings.stallTimeout);
  }

  private probeDueAt(): number {
    const { readiness, probes } = this;
    if (readiness.name !== 'rechecking' || probes.dueAt === Infinity) return probes.dueAt;
    const recheckAt = (readiness.good?.at ?? 0) + this.roundTrip.stretch(timings.RECHECK_MS);
    return Math.min(probes.dueAt, recheckAt);
  }

  /** A readiness probe casts doubt on life only if nothing else has shown life meanwhile. */
  private slowProbeAt(stallMs: number): number {
    const { life, probes } = this;
    const sentAt = probes.sentAt('readiness') ?? Infinity;
    const isExcused = life.heardAfter(sentAt) || probes.hasOvertaken;
    return life.doubt || isExcused ? Infinity : sentAt + stallMs * timings.SLOW_PROBE_SHARE;
  }

  /** On a live server that has failed a check, a check that hangs is failing again. */
  private hangingCheckAt(stallMs: number): number {
    const { life, readiness, probes } = this;
    if (readiness.confirmsAt === undefined || life.doubt) return Infinity;
    const sentAt = probes.sentAt('readiness') ?? Infinity;
    return Math.max(readiness.confirmsAt, sentAt + stallMs * timings.SLOW_PROBE_SHARE);
  }

  /** While life is in doubt, a silent new connection is that machine's business. */
  private closesAt(stallMs: number): number {
    return this.life.doubt ? Infinity : this.admission.deadline(stallMs);
  }

  /** It is not stretched, or it would stretch to fit the very slowness that it is to find. */
  private lagsAt({ settings }: Turn): number {
    const sentAt = this.probes.sentAt('request') ?? -Infinity;
    if (sentAt <= this.speed.sentAt) return Infinity;
    return sentAt + settings.stallTimeout * timings.LAG_SHARE;
  }

  private suspect({ cause, reason, since, flow }: Suspicion, now: number, stallMs: number): void {
    const { life, probes } = this;
    if (cause === 'request' && flow) this.readiness.requestHung(flow);
    if (cause === 'opening') this.testAdmission(now);
    if (life.doubt) return;
    // A suspicion that was put off must not shorten the time that the server has to answer.
    const silentSince = Math.max(since, now - stallMs * timings.SLOW_PROBE_SHARE);
    life.doubted(
      { cause: flow ? 'silence' : 'failure', reason, since: silentSince, raisedAt: now },
      probes.sentAt('readiness') ?? now,
    );
    probes.askBy(now);
  }

  private doubtSlowProbe(now: number): void {
    const since = this.probes.sentAt('readiness') ?? now;
    const reason = 'a probe has had no answer';
    this.life.doubted({ cause: 'silence', reason, since, raisedAt: now }, since);
  }

  private lifeTimedOut(now: number, stallMs: number): void {
    const { life } = this;
    life.timedOut(now, stallMs);
    if (life.name === 'redialing') return this.probes.send('life', now);
    this.admission.forget();
    this.standing.wentOut({ health: 'down', reason: life.doubt?.reason ?? '' }, now);
  }

  private giveUpProbes(limitMs: number, { now, random }: Turn): void {
    const { life, probes } = this;
    const sentAt = probes.sentAt('readiness') ?? Infinity;
    probes.abandonUpTo(Math.max(now - limitMs, probes.oldestSentAt));
    if (sentAt === Infinity || probes.sentAt('readiness') !== undefined) return;
    if (life.doubt) return probes.askAt(now + random() * timings.UNSETTLED.firstMs);
    this.checkFailed(`readyz gave no answer in ${formatDuration(limitMs)}`, sentAt, now);
    probes.askAt(now);
  }

  // Other rules ask

  /** Opens a new connection to the server, unless one is being tried or is known to fail. */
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

  /** Another server served a real request while this one did not. */
  outpaced(reason: string, now: number): void {
    this.speed.outpaced(reason, now);
    this.standing.wentOut({ health: 'unready', reason }, now);
  }

  /** Forgets how long the trouble has lasted, so that it must be shown again. */
  lookAgain(now: number): void {
    this.life.lookAgain(now);
    if (this.readiness.failure) this.readiness.forget();
    this.speed.lookAgain();
    if (this.speed.slowness) this.probes.send('request', now);
    this.probes.askBy(now);
  }

  // Probes come back

  take(probe: Probe, result: ProbeResult, turn: Turn, use: Use): void {
    if (!this.probes.finish(probe)) return;
    const { now, random } = turn;
    if (probe.kind === 'request') return this.takeRequest(probe.sentAt, result, turn);
    if (probe.kind === 'life') this.takeLife(probe.sentAt, result, now);
    else this.takeReadiness(probe.sentAt, result, turn);
    const isAnswer = ['ready', 'hidden', 'failing'].includes(result.kind);
    if (probe.kind === 'life' && isAnswer) return;
    this.probes.pace(this.paceAfter(result, turn, use), result, use.intervalMs, now, random);
  }

  private takeLife(sentAt: number, result: ProbeResult, now: number): void {
    if (result.kind === 'refused' && this.admission.name !== 'open') {
      this.closeAdmission(result.reason, now);
    } else if (
      result.kind === 'refused' ||
      result.kind === 'unreachable' ||
      result.kind === 'local'
    ) {
      this.couldNotAsk(sentAt, result, now);
    } else {
      this.answered(now);
      this.admission.admitted(sentAt);
      this.probes.overtake(now);
    }
  }

  private takeReadiness(sentAt: number, result: ProbeResult, turn: Turn): void {
    const { now } = turn;
    if (result.kind === 'refused' || result.kind === 'unreachable' || result.kind === 'local') {
      return this.couldNotAsk(sentAt, result, now);
    }
    this.answered(now);
    if (result.kind !== 'failing') {
      if (sentAt > turn.pausedAt) this.roundTrip.record(now - sentAt);
      this.readiness.passed({ result, sentAt, at: now });
      this.checkPassed(turn);
    } else if (result.checks.includes('shutdown')) {
      this.readiness.beganShutdown();
      this.standing.wentOut({ health: 'shutting-down', reason: 'readyz: shutdown has begun' }, now);
    } else {
      const checks = result.checks.length > 0 ? `: ${result.checks.join(', ')} failed` : '';
      this.checkFailed(`readyz ${result.status}${checks}`, sentAt, now);
    }
  }

  private takeRequest(sentAt: number, result: ProbeResult, { now, settings }: Turn): void {
    const ms = now - sentAt;
    if (result.kind === 'failing') {
      this.lagged(sentAt, `a real request got ${result.status}`, Infinity, now);
    } else if (result.kind !== 'ready') {
      this.speed.forget(sentAt);
    } else if (ms >= settings.stallTimeout * timings.LAG_SHARE) {
      this.lagged(sentAt, `a real request took ${formatDuration(ms)}`, ms, now);
    } else {
      this.speed.served(sentAt, ms);
    }
  }

  private answered(now: number): void {
    // If a new connection had to wait too, it was not just the kept one that was lost.
    const waitedMs = now - (this.life.redialedAt ?? now);
    const isLate = waitedMs > 2 * this.roundTrip.stretch(timings.NOISE_MS);
    if (isLate && this.readiness.good) this.standing.troubled(now);
    this.life.answered(now);
    this.blindness = undefined;
  }

  private couldNotAsk(sentAt: number, { kind, reason }: NoAnswer, now: number): void {
    this.admission.forget();
    if (kind === 'local') {
      // It says nothing against the server, so it must not end in silence.
      this.blindness = { since: this.blindness?.since ?? now, reason };
      return this.life.answered(now);
    }
    this.blindness = undefined;
    if (kind === 'refused') this.life.refused();
    else this.life.hadNoRoute(reason, sentAt, now);
    this.readiness.forget();
    this.speed.forget(sentAt);
    this.standing.wentOut({ health: 'down', reason }, now);
  }

  /** A good check counts towards a return only once the faults that it cannot see are gone. */
  private checkPassed({ now, settings }: Turn): void {
    const { admission, speed, flapping, standing, probes } = this;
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

  private checkFailed(reason: string, sentAt: number, now: number): void {
    if (this.readiness.good?.result.kind === 'ready') this.flapping.lapsed(now);
    this.readiness.failed(reason, sentAt, now);
    this.noteFailure(now);
  }

  private noteFailure(now: number): void {
    const { readiness, standing } = this;
    const reason = readiness.failure?.reason ?? '';
    if (this.flapping.name === 'flapping' && readiness.name !== 'unready') {
      standing.wentOut(FLAPPING, now);
    } else if (readiness.name === 'unready' || standing.outage) {
      standing.wentOut({ health: 'unready', reason }, now);
    } else {
      standing.troubled(now);
    }
  }

  private closeAdmission(why: string, now: number): void {
    const reason = why === 'connection refused' ? why : `new connections fail: ${why}`;
    this.admission.failed(reason);
    this.standing.wentOut({ health: 'down', reason }, now);
  }

  private lagged(sentAt: number, reason: string, ms: number | undefined, now: number): void {
    this.speed.lagged(sentAt, { reason, ms }, now);
    this.standing.troubled(now);
  }

  private paceAfter({ kind }: ProbeResult, { now, random }: Turn, { hasClients }: Use): Pace {
    const { readiness, standing } = this;
    const awaitedAt = readiness.confirmsAt ?? standing.recoversAt;
    if (awaitedAt !== undefined && kind !== 'local') {
      const isAwaited = hasClients || standing.outage !== undefined;
      const spreadMs = isAwaited ? 0 : random() * timings.CONFIRM_SPREAD_MS;
      return { name: 'within', ms: Math.max(0, awaitedAt - now) + spreadMs };
    }
    const isGood = kind === 'ready' || kind === 'hidden';
    if (isGood && this.roundTrip.isInDoubt) return { name: 'within', ms: 0 };
    if (isGood && !standing.outage) {
      // A server that hides its readiness may be starting; if it goes on hiding it, that is its way.
      if (kind === 'hidden') return { name: 'backing off', maxMs: Infinity };
      const isWary = hasClients && this.flapping.isWatchedClosely(now);
      return isWary ? { name: 'within', ms: timings.WARY_GAP_MS } : { name: 'quiet' };
    }
    // A whole fleet sees a lost etcd at once, so a server that was well is not asked any faster.
    if (isGood || (kind === 'failing' && this.flapping.name !== 'steady')) {
      return { name: 'within', ms: jittered(timings.UNSETTLED.maxMs, random) };
    }
    return { name: 'backing off', maxMs: timings.UNSETTLED.maxMs };
  }
}

type NoAnswer = ProbeResult & { readonly kind: 'refused' | 'unreachable' | 'local' };

/** What the backend is to this node, which sets how often it is probed. */
export interface Use {
  readonly intervalMs: number;
  readonly hasClients: boolean;
}
