/** Which probes a backend's own state calls for, and when. */
import { backoffMs, doubled, jittered } from '../../values/backoff.js';
import type { Backend } from '../backend.js';
import { CONFIRM, LATE_SHARE, RECHECK_MS, RETEST, UNSETTLED } from '../timings.js';
import type { Turn } from '../turn.js';
import type { ProbeResult } from '../types.js';

/** How soon after a check with this result the next is needed. Infinity leaves it to the routine. */
export function recheckMs(backend: Backend, { kind }: ProbeResult, { now, random }: Turn): number {
  const { readiness, standing, penalty, roundTrip, pace } = backend.evidence;
  const hasClients = backend.connections.size > 0;
  const awaitedAt = readiness.confirmsAt ?? standing.outage?.recoversAt ?? now;
  // Once that time has passed, a check that could not be made is repeated with the usual back-off.
  if (awaitedAt > now)
    return awaitedAt - now + (hasClients || standing.outage ? 0 : random() * CONFIRM.spreadMs);
  const isGood = kind === 'ready' || kind === 'hidden';
  if (isGood && roundTrip.isInDoubt) return 0;
  if (isGood && !standing.outage) {
    // A server that hides its readiness may only be starting, so checks back off from a short gap.
    if (kind === 'hidden') return backoffMs({ ...UNSETTLED, maxMs: Infinity }, pace.streak, random);
    // The gap varies, or every check might meet the good phase of a server that flaps.
    return hasClients && penalty.hasJustLapsed(now) ? CONFIRM.gapMs * (0.5 + random()) : Infinity;
  }
  // A whole fleet sees a lost etcd at once, so only a server that is down or starting is checked often.
  if (isGood || readiness.failure?.isLapse) return jittered(UNSETTLED.maxMs, random);
  return backoffMs(UNSETTLED, pace.streak, random);
}

export function stateNeeds({ evidence }: Backend, { settings }: Turn): void {
  const { life, readiness, probes, pace, roundTrip } = evidence;
  const { good } = readiness;
  probes.need('readiness', pace.dueAt);
  probes.need('readiness', life.doubt?.raisedAt ?? Infinity);
  if (good?.hung) probes.need('readiness', good.at + roundTrip.stretch(RECHECK_MS));
  probes.need('life', life.redialedAt ?? Infinity);
  const [dialedAt, isDialing] = [probes.sentAt('life'), probes.underWay('life')];
  if (life.questionedAt !== undefined)
    probes.need('life', isDialing ? life.questionedAt : Math.max(0, dialedAt + 1));
  if (life.doubt?.cause === 'no route' && !isDialing) {
    // The kept connection may have lost its address, and then would never say that the route is back.
    const gapMs = Math.max(UNSETTLED.firstMs, (dialedAt - life.doubt.since) / 4);
    probes.need('life', dialedAt + Math.min(UNSETTLED.maxMs, gapMs));
  }
  for (const { probe, slow, sentAt, inquiry } of [evidence.reads, evidence.writes]) {
    if (good && slow) probes.need(probe, probes.sentAt(probe) + doubled(RETEST, slow.retests));
    if (!inquiry.open) continue;
    probes.need(probe, inquiry.open.since);
    // The trouble must be shown to last, and a webhook may hang only some writes.
    const waiting = probes.underWay(probe);
    const againAt = sentAt + settings.stallTimeout * LATE_SHARE;
    if (!waiting || (probe === 'write' && waiting.sentAt === sentAt))
      probes.need(probe, Math.max(againAt, probes.awaitedUntil(probe)));
  }
}
