/** When to probe: slowly while all is quiet, since the fleet is the load, and at once on suspicion. */
import { backoffMs, jittered, type Backoff } from '../values/backoff.js';
import { formatDuration } from '../values/duration.js';
import type { Backend } from './backend.js';
import { CACHED_VERDICT_MS, CONFIRM_MS, type Evidence, type PendingProbe } from './evidence.js';
import type { Turn } from './turn.js';
import type { ProbeKind, ProbeResult } from './types.js';

// Both are shares of the stall time-out: 500 ms and 250 ms by default.
const SLOW_PROBE_SHARE = 1 / 4;
const KEPT_CONNECTION_SHARE = 1 / 8;
const FOLLOW_UP_MS = 500;
// Longer than both of a server's etcd checks take to time out.
const PROBE_LIMIT_MS = 10_000;
const UNSETTLED: Backoff = { firstMs: 1000, maxMs: 10_000 };
// While silence is being timed, look at the clock this often to notice a pause of apilb's own.
const HEARTBEAT_MS = 250;

export type SendProbe = (
  backend: Backend,
  kind: Exclude<ProbeKind, 'request'>,
  now: number,
) => PendingProbe;

/** Lets time pass for one backend, and sends the probes that are due. */
export function probeIfDue(
  backend: Backend,
  backends: readonly Backend[],
  turn: Turn,
  send: SendProbe,
): void {
  const { evidence } = backend;
  const stallMs = evidence.roundTrip.stallMs(turn.settings.stallTimeout);
  takeSuspicions(evidence, turn, stallMs);
  expireProbes(evidence, turn, probeLimitMs(backends, turn));
  if (
    !evidence.readiness &&
    (followsHangingRequest(evidence, turn) || turn.reached(evidence.nextProbeAt))
  ) {
    evidence.readiness = send(backend, 'readiness', turn.now);
    evidence.lastAskedAt = turn.now;
    turn.wakeAt(turn.now + PROBE_LIMIT_MS);
  }
  judgeSlowProbe(evidence, turn, stallMs);

  const { doubt } = evidence;
  if (!doubt) return;
  // The kept connection gets the first chance, since a new one costs the server ten times as much.
  const keptSince = evidence.readiness?.waitingSince ?? doubt.raisedAt;
  if (
    doubt.lifeAskedAt === undefined &&
    turn.reached(keptSince + stallMs * KEPT_CONNECTION_SHARE)
  ) {
    evidence.life?.abandon();
    evidence.life = send(backend, 'life', turn.now);
    doubt.lifeAskedAt = turn.now;
  }
  if (turn.reached(evidence.silentAt(turn.settings.stallTimeout))) {
    evidence.sawSilence(doubt, turn.settings.stallTimeout, turn.now);
  } else {
    turn.wakeAt(turn.now + HEARTBEAT_MS);
  }
}

export function takeResult(
  backend: Backend,
  kind: Exclude<ProbeKind, 'request'>,
  result: ProbeResult,
  turn: Turn,
): void {
  const { evidence } = backend;
  const probe = evidence[kind];
  if (!probe) return;
  evidence[kind] = undefined;
  const good = result.kind === 'ready' || result.kind === 'hidden';
  if (kind === 'life' && (good || result.kind === 'failing')) return evidence.sawLife(turn.now);
  if (good && probe.waitingSince === probe.sentAt)
    evidence.roundTrip.record(turn.now - probe.sentAt);
  evidence.sawResult(result, probe.sentAt, turn.now);
  evidence.nextProbeAt = turn.now + pauseBeforeNextProbe(backend, turn);
}

/** Has the backend probed, unless it has been since `time`. */
export function askSince(evidence: Evidence, time: number, turn: Turn): void {
  if (evidence.lastAskedAt >= time || evidence.readiness) return;
  evidence.nextProbeAt = Math.min(evidence.nextProbeAt, Math.max(time, turn.now));
  turn.wakeAt(evidence.nextProbeAt);
}

function pauseBeforeNextProbe(backend: Backend, { now, settings, random }: Turn): number {
  const { evidence } = backend;
  const quietMs = jittered(settings.healthInterval, random);
  if (evidence.failure && evidence.failure.confirmedAt === undefined) {
    const confirmsIn = Math.max(0, evidence.failure.since + CONFIRM_MS - now);
    // With clients waiting, ask a little early: a check that hangs has then shown it in time.
    const isUrgent = backend.connections.size > 0 && confirmsIn > FOLLOW_UP_MS;
    return isUrgent ? confirmsIn - FOLLOW_UP_MS : confirmsIn;
  }
  if (evidence.recoversAt !== undefined) return Math.min(quietMs, evidence.recoversAt - now);
  if (evidence.roundTrip.isInDoubt && evidence.lastGoodAt === now) return 0;
  if (evidence.lastResult?.kind === 'ready' && !evidence.outage) return quietMs;
  // A server that hides its readiness may be starting; if it goes on hiding it, that is its way.
  const maxMs = evidence.hidesReadiness && !evidence.outage ? Infinity : UNSETTLED.maxMs;
  const unsettledMs = backoffMs({ ...UNSETTLED, maxMs }, evidence.probesSinceChange++, random);
  return Math.min(quietMs, unsettledMs);
}

function takeSuspicions(evidence: Evidence, turn: Turn, stallMs: number): void {
  for (const { cause, reason, since, connection } of evidence.suspicions.take(turn)) {
    // A suspicion that was put off must not shorten the time that the server has to answer.
    const silentSince = Math.max(since, turn.now - stallMs * SLOW_PROBE_SHARE);
    if (cause === 'request' && connection) {
      evidence.hanging ??= { since: connection.stalledSince ?? silentSince, connection };
    }
    if (evidence.doubt) continue;
    evidence.doubt = { since: silentSince, raisedAt: turn.now, reason, certain: cause === 'link' };
    evidence.nextProbeAt = turn.now;
  }
}

function followsHangingRequest(evidence: Evidence, turn: Turn): boolean {
  const { hanging } = evidence;
  if (!hanging) return false;
  const cacheHasExpired = evidence.lastAskedAt >= hanging.since + CACHED_VERDICT_MS;
  const stillHangs = hanging.connection.unansweredSince(turn.now) !== undefined;
  if (cacheHasExpired || !stillHangs || evidence.failure || evidence.lastResult?.kind !== 'ready') {
    evidence.hanging = undefined;
    return false;
  }
  return turn.reached(evidence.lastAnswerAt + evidence.roundTrip.stretch(FOLLOW_UP_MS));
}

/** When one server is slow the others may be too, and giving up a probe only adds a handshake. */
function probeLimitMs(backends: readonly Backend[], { settings }: Turn): number {
  let limitMs = PROBE_LIMIT_MS;
  for (const { evidence } of backends) {
    limitMs = Math.max(limitMs, 2 * evidence.roundTrip.stallMs(settings.stallTimeout));
  }
  return limitMs;
}

function expireProbes(evidence: Evidence, turn: Turn, limitMs: number): void {
  const { life, readiness } = evidence;
  if (life && turn.reached(life.waitingSince + limitMs)) {
    life.abandon();
    evidence.life = undefined;
  }
  if (!readiness || !turn.reached(readiness.waitingSince + limitMs)) return;
  readiness.abandon();
  evidence.readiness = undefined;
  // If only the kept connection was dead, the next probe, on a new one, clears this at once.
  if (!evidence.doubt) {
    const reason = `readyz gave no answer in ${formatDuration(limitMs)}`;
    evidence.sawFailure(reason, readiness.sentAt, turn.now);
  }
  evidence.nextProbeAt = turn.now + (evidence.doubt ? turn.random() * UNSETTLED.firstMs : 0);
}

function judgeSlowProbe(evidence: Evidence, turn: Turn, stallMs: number): void {
  const { readiness, failure } = evidence;
  if (!readiness || !turn.reached(readiness.waitingSince + stallMs * SLOW_PROBE_SHARE)) return;
  if (!readiness.doubted && evidence.lastAnswerAt <= readiness.sentAt) {
    readiness.doubted = true;
    const reason = 'a probe has had no answer';
    evidence.doubt ??= {
      since: readiness.waitingSince,
      raisedAt: turn.now,
      reason,
      certain: false,
    };
  }
  // On a live server that has failed a check, a check that hangs is failing again.
  const awaitsSecond = failure && failure.confirmedAt === undefined && !evidence.doubt;
  if (awaitsSecond && turn.reached(failure.since + CONFIRM_MS)) {
    evidence.confirmFailure(failure, turn.now);
  }
}
