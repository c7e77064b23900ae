/** What a probe's result does to a backend's health, and how soon the next probe follows. */
import { jittered } from '../../values/backoff.js';
import { formatDuration } from '../../values/duration.js';
import { CONFIRM_SPREAD_MS, LAG_SHARE, NOISE_MS, UNSETTLED, WARY_GAP_MS } from '../timings.js';
import type { Turn } from '../turn.js';
import type { ProbeResult } from '../types.js';
import type { Evidence } from './evidence.js';
import type { Pace, Probe } from './probes.js';

type Answer = ProbeResult & { readonly kind: 'ready' | 'hidden' | 'failing' };
type NoAnswer = Exclude<ProbeResult, Answer>;

/** What the backend is to this node, which sets how often it is probed. */
export interface Use {
  readonly intervalMs: number;
  readonly hasClients: boolean;
}

export function takeResult(
  evidence: Evidence,
  probe: Probe,
  result: ProbeResult,
  use: Use,
  turn: Turn,
): void {
  const { probes, admission } = evidence;
  const { kind, sentAt } = probe;
  const { now } = turn;
  if (!probes.finish(probe)) return;
  if (kind === 'request') return takeTiming(evidence, sentAt, result, turn);

  evidence.probed(result.kind === 'local' ? result.reason : undefined, now);
  if (isAnswer(result)) {
    takeSignOfLife(evidence, now);
    if (kind === 'life') {
      admission.admitted(sentAt);
      return probes.overtake(sentAt, now);
    }
    takeReadiness(evidence, sentAt, result, turn);
  } else if (kind === 'life' && result.kind === 'refused' && admission.name !== 'open') {
    evidence.newConnectionFailed(result.reason, now);
  } else {
    takeNoAnswer(evidence, sentAt, result, now);
  }
  probes.pace(paceAfter(evidence, result, use, turn), result, use.intervalMs, now, turn.random);
}

function isAnswer(result: ProbeResult): result is Answer {
  return result.kind === 'ready' || result.kind === 'hidden' || result.kind === 'failing';
}

function takeSignOfLife({ life, readiness, standing, roundTrip }: Evidence, now: number): void {
  // If a new connection had to wait too, it was not just the kept one that was lost.
  const isLate = now - (life.redialedAt ?? now) > 2 * roundTrip.stretch(NOISE_MS);
  if (isLate && readiness.good) standing.troubled(now);
  life.answered(now);
}

function takeReadiness(evidence: Evidence, sentAt: number, result: Answer, turn: Turn): void {
  const { now } = turn;
  if (result.kind !== 'failing') {
    if (sentAt > turn.pausedAt) evidence.roundTrip.record(now - sentAt);
    evidence.checkPassed({ result, sentAt, at: now }, turn);
  } else if (result.checks.includes('shutdown')) {
    evidence.readiness.beganShutdown();
    evidence.standing.wentOut(
      { health: 'shutting-down', reason: 'readyz: shutdown has begun' },
      now,
    );
  } else {
    const checks = result.checks.length > 0 ? `: ${result.checks.join(', ')} failed` : '';
    evidence.checkFailed(`readyz ${result.status}${checks}`, sentAt, now);
  }
}

function takeNoAnswer(evidence: Evidence, sentAt: number, result: NoAnswer, now: number): void {
  const { life, admission, readiness, speed, standing } = evidence;
  admission.forget();
  // This machine's own failure says nothing against the server, so it must not end in silence.
  if (result.kind === 'local') return life.answered(now);
  if (result.kind === 'refused') life.refused();
  else life.hadNoRoute(result.reason, sentAt, now);
  readiness.forget();
  speed.forget(sentAt);
  standing.wentOut({ health: 'down', reason: result.reason }, now);
}

function takeTiming(evidence: Evidence, sentAt: number, result: ProbeResult, turn: Turn): void {
  const { now, settings } = turn;
  const ms = now - sentAt;
  if (result.kind === 'failing') {
    evidence.requestLagged(
      sentAt,
      { reason: `a real request got ${result.status}`, ms: Infinity },
      now,
    );
  } else if (result.kind !== 'ready') {
    evidence.speed.forget(sentAt);
  } else if (ms >= settings.stallTimeout * LAG_SHARE) {
    evidence.requestLagged(
      sentAt,
      { reason: `a real request took ${formatDuration(ms)}`, ms },
      now,
    );
  } else {
    evidence.speed.served(sentAt, ms);
  }
}

function paceAfter(evidence: Evidence, { kind }: ProbeResult, use: Use, turn: Turn): Pace {
  const { readiness, standing, flapping, roundTrip } = evidence;
  const { now, random } = turn;
  const awaitedAt = readiness.confirmsAt ?? standing.recoversAt;
  if (awaitedAt !== undefined && kind !== 'local') {
    const spreadMs = use.hasClients || standing.outage ? 0 : random() * CONFIRM_SPREAD_MS;
    return { name: 'within', ms: Math.max(0, awaitedAt - now) + spreadMs };
  }
  const isGood = kind === 'ready' || kind === 'hidden';
  if (isGood && roundTrip.isInDoubt) return { name: 'within', ms: 0 };
  if (isGood && !standing.outage) {
    // A server that hides its readiness may be starting; if it goes on hiding it, that is its way.
    if (kind === 'hidden') return { name: 'backing off', maxMs: Infinity };
    const isWary = use.hasClients && flapping.isWatchedClosely(now);
    return isWary ? { name: 'within', ms: WARY_GAP_MS } : { name: 'quiet' };
  }
  // A whole fleet sees a lost etcd at once, so only a server that is down or starting is hurried.
  const hasLapsed = kind === 'failing' && flapping.name !== 'steady';
  return isGood || hasLapsed
    ? { name: 'within', ms: jittered(UNSETTLED.maxMs, random) }
    : { name: 'backing off', maxMs: UNSETTLED.maxMs };
}
