/** What the passing of time does to a backend's health. The timers fire in this order. */
import { formatDuration } from '../../values/duration.js';
import {
  HEARTBEAT_MS,
  KEPT_CONNECTION_SHARE,
  LAG_SHARE,
  RECHECK_MS,
  SLOW_PROBE_SHARE,
  UNSETTLED,
} from '../timings.js';
import type { Turn } from '../turn.js';
import type { Evidence } from './evidence.js';

interface Timer {
  /** Infinity while it is not running. A probe is given up after `probeLimitMs`. */
  dueAt(evidence: Evidence, turn: Turn, probeLimitMs: number): number;
  fire(evidence: Evidence, turn: Turn, probeLimitMs: number): void;
}

const suspicion: Timer = {
  dueAt: ({ suspicions }) => suspicions.deadline(),
  fire(evidence, turn) {
    const { suspicions, readiness, life, probes } = evidence;
    const { now } = turn;
    const keptWaitMs = evidence.roundTrip.stretch(evidence.stallMs(turn) * KEPT_CONNECTION_SHARE);
    for (const { cause, reason, since, flow } of suspicions.take(now)) {
      if (cause === 'request' && flow) readiness.requestHung(flow, now);
      if (cause === 'opening') evidence.testAdmission(now);
      if (life.doubt) continue;
      // A suspicion that was put off must not shorten the time that the server has to answer.
      const silentSince = Math.max(since, now - slowProbeMs(evidence, turn));
      life.doubted(
        { cause: flow ? 'silence' : 'failure', reason, since: silentSince, raisedAt: now },
        (probes.sentAt('readiness') ?? now) + keptWaitMs,
      );
      probes.askBy(now);
    }
  },
};

const probeLimit: Timer = {
  dueAt: ({ probes }, _turn, limitMs) => probes.oldestSentAt + limitMs,
  fire(evidence, { now, random }, limitMs) {
    const { life, probes } = evidence;
    const sentAt = probes.sentAt('readiness');
    probes.abandonUpTo(Math.max(now - limitMs, probes.oldestSentAt));
    if (sentAt === undefined || probes.sentAt('readiness') !== undefined) return;
    if (life.doubt) return probes.askAt(now + random() * UNSETTLED.firstMs);
    evidence.checkFailed(`readyz gave no answer in ${formatDuration(limitMs)}`, sentAt, now);
    probes.askAt(now);
  },
};

const nextProbe: Timer = {
  dueAt({ readiness, probes, roundTrip }) {
    if (readiness.name !== 'rechecking' || probes.dueAt === Infinity) return probes.dueAt;
    return Math.min(probes.dueAt, (readiness.good?.at ?? 0) + roundTrip.stretch(RECHECK_MS));
  },
  fire: ({ probes }, { now }) => probes.send('readiness', now),
};

/** A readiness probe casts doubt on life only if nothing else has shown life meanwhile. */
const slowProbe: Timer = {
  dueAt(evidence, turn) {
    const { life, probes } = evidence;
    const sentAt = probes.sentAt('readiness');
    if (sentAt === undefined || life.doubt) return Infinity;
    const isExcused = life.heardAfter(sentAt) || probes.hasOvertaken;
    return isExcused ? Infinity : sentAt + slowProbeMs(evidence, turn);
  },
  fire({ life, probes }, { now }) {
    const since = probes.sentAt('readiness') ?? now;
    const reason = 'a probe has had no answer';
    life.doubted({ cause: 'silence', reason, since, raisedAt: now }, now);
  },
};

const silence: Timer = {
  dueAt: (evidence, turn) => evidence.life.deadline(evidence.stallMs(turn), turn.pausedAt),
  fire(evidence, turn) {
    const { life, probes, admission, standing } = evidence;
    life.timedOut(turn.now, evidence.stallMs(turn));
    if (life.name === 'redialing') return probes.send('life', turn.now);
    admission.forget();
    standing.wentOut({ health: 'down', reason: life.doubt?.reason ?? '' }, turn.now);
  },
};

/** On a live server that has failed a check, a check that hangs is failing again. */
const hangingCheck: Timer = {
  dueAt(evidence, turn) {
    const { life, readiness, probes } = evidence;
    if (readiness.confirmsAt === undefined || life.doubt) return Infinity;
    const hangsAt = (probes.sentAt('readiness') ?? Infinity) + slowProbeMs(evidence, turn);
    return Math.max(readiness.confirmsAt, hangsAt);
  },
  fire: (evidence, { now }) =>
    evidence.checkFailed(evidence.readiness.failure?.reason ?? '', now, now),
};

/** While life is in doubt, a silent new connection is that machine's business. */
const silentAdmission: Timer = {
  dueAt: (evidence, turn) =>
    evidence.life.doubt ? Infinity : evidence.admission.deadline(evidence.stallMs(turn)),
  fire: (evidence, turn) =>
    evidence.newConnectionFailed(
      `no answer in ${formatDuration(evidence.stallMs(turn))}`,
      turn.now,
    ),
};

/** It is not stretched, or it would stretch to fit the very slowness that it is to find. */
const laggingRequest: Timer = {
  dueAt({ probes, speed }, { settings }) {
    const sentAt = probes.sentAt('request') ?? -Infinity;
    return sentAt > speed.sentAt ? sentAt + settings.stallTimeout * LAG_SHARE : Infinity;
  },
  fire(evidence, { now }) {
    const sentAt = evidence.probes.sentAt('request') ?? now;
    evidence.requestLagged(sentAt, { reason: 'a real request hangs', ms: undefined }, now);
  },
};

const TIMERS = [
  suspicion,
  probeLimit,
  nextProbe,
  slowProbe,
  silence,
  hangingCheck,
  silentAdmission,
  laggingRequest,
];

export function fireTimers(evidence: Evidence, turn: Turn, probeLimitMs: number): void {
  evidence.readiness.review();
  for (const timer of TIMERS) {
    if (turn.now >= timer.dueAt(evidence, turn, probeLimitMs))
      timer.fire(evidence, turn, probeLimitMs);
  }
}

export function nextTimerAt(evidence: Evidence, turn: Turn, probeLimitMs: number): number {
  const isTimingSilence = silence.dueAt(evidence, turn, probeLimitMs) < Infinity;
  let nextAt = isTimingSilence ? turn.now + HEARTBEAT_MS : Infinity;
  for (const timer of TIMERS) nextAt = Math.min(nextAt, timer.dueAt(evidence, turn, probeLimitMs));
  return nextAt;
}

/** A server that is slow as it was last time gets no life probe, whose handshake would slow it more. */
function slowProbeMs(evidence: Evidence, turn: Turn): number {
  return evidence.roundTrip.stretch(evidence.stallMs(turn) * SLOW_PROBE_SHARE);
}
