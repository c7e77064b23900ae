/** What a probe's result does to a backend's health. */
import { formatDuration } from '../../values/duration.js';
import { LATE_SHARE, NOISE_MS } from '../timings.js';
import type { Turn } from '../turn.js';
import type { ProbeResult } from '../types.js';
import type { Evidence } from './evidence.js';
import type { Probe } from './probes.js';
import { findFaults } from './verdict.js';

type Answer = ProbeResult & { readonly kind: 'ready' | 'hidden' | 'failing' };

/** For a readiness or life probe. */
export function takeCheck(evidence: Evidence, probe: Probe, result: ProbeResult, turn: Turn): void {
  const { life, readiness, penalty, roundTrip, blindness } = evidence;
  const { kind, sentAt } = probe;
  const { now } = turn;
  evidence.blindness =
    result.kind === 'local' ? { since: blindness?.since ?? now, reason: result.reason } : undefined;
  if (result.kind === 'local') {
    life.couldNotAsk(now);
  } else if (result.kind === 'refused' || result.kind === 'unreachable') {
    const isHidden =
      kind === 'life' && (life.questionedAt !== undefined || !!life.refusal?.isHidden);
    // A firewall may turn away only new connections, and say that there is no route.
    if (result.kind === 'refused' || (isHidden && !life.doubt))
      life.refused(result.reason, isHidden, now);
    else life.hadNoRoute(result.reason, sentAt, now);
    if (life.refusal?.isHidden) return;
    // Whatever answers at this address next may be another process.
    readiness.became('unknown');
    for (const speed of [evidence.reads, evidence.writes]) speed.forget(sentAt);
  } else {
    // If a new connection had to wait too, it was not just the kept one that was lost.
    const isLate = now - (life.redialedAt ?? now) > 2 * roundTrip.stretch(NOISE_MS);
    if (isLate && life.doubt) penalty.troubled(life.doubt.since, now);
    if (life.isSilent) evidence.pace.checkBy(now);
    life.answered(now, kind === 'life' ? sentAt : undefined);
    if (kind === 'life') evidence.probes.overtake(sentAt, now);
    else takeReadiness(evidence, sentAt, result, turn);
  }
}

function takeReadiness(evidence: Evidence, sentAt: number, result: Answer, turn: Turn): void {
  const { life, readiness, roundTrip } = evidence;
  const { now } = turn;
  if (result.kind === 'failing') {
    if (result.checks.includes('shutdown')) return readiness.became('shutting-down');
    const checks = result.checks.length > 0 ? `: ${result.checks.join(', ')} failed` : '';
    const hasEtcd = checks !== '' && !checks.includes('etcd');
    return readiness.failed(`readyz ${result.status}${checks}`, sentAt, now, hasEtcd);
  }
  if (sentAt > turn.pausedAt) {
    // A late answer may have waited for an etcd that all servers share, so this is no witness yet.
    if (readiness.good && now - sentAt > 2 * roundTrip.stretch(NOISE_MS))
      evidence.penalty.troubled(sentAt, now);
    roundTrip.record(now - sentAt);
  }
  readiness.passed(result, sentAt, now);
  if (life.refusal) life.questioned(now);
  // A good check counts towards recovery only when no other fault remains.
  if (!findFaults(evidence, turn)) evidence.standing.passed(now);
}

/** For a real request, or a write. */
export function takeTime(evidence: Evidence, probe: Probe, result: ProbeResult, turn: Turn): void {
  const { kind, sentAt, connectedAt = sentAt } = probe;
  const { now, settings } = turn;
  const speed = kind === 'write' ? evidence.writes : evidence.reads;
  const ms = now - connectedAt;
  // A newer request, or a reset of the timing, has made this result out of date.
  if (sentAt < speed.sentAt) return;
  if (result.kind !== 'ready' && result.kind !== 'failing') {
    if (result.kind === 'refused') evidence.life.questioned(now);
    if (result.kind === 'local') speed.unseenUntil = Infinity;
    return speed.forget(sentAt);
  }
  const isLate = ms >= settings.stallTimeout * LATE_SHARE;
  if (result.kind === 'failing') speed.lagged(sentAt, `got ${result.status}`, Infinity, now);
  else if (isLate) speed.lagged(sentAt, `took ${formatDuration(ms)}`, ms, now);
  // Its trouble has lasted until now, even if this request is the one that ends it.
  if (speed.hasLagged(now)) evidence.penalty.troubled(now, now);
  if (result.kind === 'ready' && !isLate) speed.served(sentAt, ms);
}
