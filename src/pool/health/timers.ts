/** What the passing of time does to a backend's health. */
import { formatDuration } from '../../values/duration.js';
import * as timings from '../timings.js';
import type { Turn } from '../turn.js';
import type { Evidence } from './evidence.js';
import type { Speed } from './speed.js';

// An inquiry lasts this many stall time-outs: time for a lag to last, and for a proof after that.
const INQUIRY_STALLS = 5;

/** Says whether a timer fires. One that is not running is due at Infinity. */
type IsDue = (time: number) => boolean;

/** A probe is given up after `limitMs`. */
export function runTimers(evidence: Evidence, turn: Turn, limitMs: number, isDue: IsDue): void {
  const { life, readiness, probes, suspicions, reads, writes } = evidence;
  const { now } = turn;
  const stallMs = evidence.stallMs(turn);
  if (isDue(suspicions.dueAt)) takeSuspicions(evidence, turn);
  // Beside a slow witness, a proof may wait on a request for longer than the limit.
  const awaitedUntil = Math.max(probes.awaitedUntil('request'), probes.awaitedUntil('write'));
  if (isDue(Math.max(probes.oldestSentAt + limitMs, awaitedUntil)))
    giveProbesUp(evidence, turn, limitMs);

  // A slow check casts doubt on life only if nothing else has shown life meanwhile.
  const since = probes.underWay('readiness')?.sentAt ?? Infinity;
  const slowAt = since + evidence.slowProbeMs(turn);
  if (!life.doubt && life.heardAt <= since && !probes.hasOvertaken && isDue(slowAt)) {
    const reason = 'a probe has had no answer';
    life.doubted({ cause: 'silence', reason, since, raisedAt: now, redialAt: now });
  }
  if (isDue(life.deadline(stallMs, turn.pausedAt))) {
    life.timedOut(now, stallMs);
    // They would come to nothing while it is silent, and so put off those that matter afterwards.
    if (life.isSilent) for (const { inquiry } of [reads, writes]) inquiry.drop();
  }
  // On a live server that has failed a check, a check that hangs is failing again.
  if (!life.doubt && isDue(Math.max(readiness.confirmsAt ?? Infinity, slowAt)))
    readiness.failed(readiness.failure?.reason ?? '', now, now);
  // While life is in doubt, that doubt decides what a silent new connection means.
  const dialedAt = probes.underWay('life')?.sentAt ?? Infinity;
  if (!life.doubt && isDue(Math.max(life.questionedAt ?? Infinity, dialedAt) + stallMs)) {
    // Only checks bring it back, and an unused server's next one may be a minute away.
    if (!life.refusal) evidence.pace.checkBy(now + timings.UNSETTLED.firstMs);
    life.refused(`no answer in ${formatDuration(stallMs)}`, true, now);
  }
  for (const speed of [reads, writes]) runSpeedTimers(evidence, speed, turn, isDue);
}

function runSpeedTimers(evidence: Evidence, speed: Speed, turn: Turn, isDue: IsDue): void {
  const { life, probes, standing } = evidence;
  const { inquiry } = speed;
  const lastsMs = Math.max(timings.PROBE_LIMIT_MS, INQUIRY_STALLS * turn.settings.stallTimeout);
  const endsAt = (inquiry.open?.since ?? Infinity) + lastsMs;
  if (isDue(Math.max(endsAt, probes.awaitedUntil(speed.probe)))) inquiry.cameToNothing(turn);
  if (isDue(inquiry.dueAt)) inquiry.begin(turn.now);
  const { sentAt = Infinity, connectedAt } = probes.underWay(speed.probe) ?? {};
  // It is not stretched, or it would stretch to fit the very slowness that it is to find.
  const lateMs = turn.settings.stallTimeout * timings.LATE_SHARE;
  if (connectedAt === undefined) {
    // If the request gets no connection, that questions new connections and not the server's speed.
    const isAsked = life.questionedAt !== undefined || probes.sentAt('life') >= sentAt;
    if (!isAsked && !standing.outage && isDue(sentAt + lateMs)) life.questioned(turn.now);
  } else if (sentAt > speed.sentAt && isDue(connectedAt + lateMs)) {
    speed.lagged(sentAt, 'hangs', undefined, turn.now);
    evidence.penalty.troubled(turn.now, turn.now);
  }
}

function takeSuspicions(evidence: Evidence, turn: Turn): void {
  const { suspicions, readiness, life, probes, roundTrip, standing } = evidence;
  const { now } = turn;
  const keptWaitMs = roundTrip.stretch(evidence.stallMs(turn) * timings.KEPT_CONNECTION_SHARE);
  for (const { cause, reason, since, flow } of suspicions.take(now)) {
    if (cause === 'request' && flow) readiness.requestHung(flow, now);
    if (cause === 'opening' && !standing.outage) life.questioned(now);
    life.doubted({
      cause: flow || cause === 'pod' ? 'silence' : 'failure',
      reason,
      // A suspicion that was put off must not shorten the time that the server has to answer.
      since: Math.max(since, now - evidence.slowProbeMs(turn)),
      raisedAt: now,
      redialAt: (probes.underWay('readiness')?.sentAt ?? now) + keptWaitMs,
    });
  }
}

function giveProbesUp(evidence: Evidence, { now, random }: Turn, limitMs: number): void {
  const { life, readiness, probes, pace } = evidence;
  const check = probes.underWay('readiness');
  probes.abandonUpTo(Math.max(now - limitMs, probes.oldestSentAt));
  if (!check || probes.underWay('readiness')) return;
  pace.dueAt = life.doubt ? now + random() * timings.UNSETTLED.firstMs : now;
  if (life.doubt) return;
  readiness.failed(`readyz gave no answer in ${formatDuration(limitMs)}`, check.sentAt, now);
}
