/** Reads a backend's faults off its evidence, and from them its health. */
import { BLIND_MS, ETCD_CHECK, HANG_SHARE, HEAD_START_SHARE, LASTING_SHARE } from '../timings.js';
import type { Turn } from '../turn.js';
import type { Verdict } from '../types.js';
import type { Evidence } from './evidence.js';
import { FAULTS, type Fault } from './faults.js';
import { stillWaits } from './inquiry.js';

export function verdictOn({ standing, readiness, life, blindness }: Evidence, turn: Turn): Verdict {
  if (standing.outage) return standing.outage;
  if (readiness.failure) return { health: 'suspect', reason: readiness.failure.reason };
  const result = readiness.good?.result;
  if (blindness && (!result || turn.now - blindness.since >= BLIND_MS))
    return { health: 'unknown', reason: `cannot be probed: ${blindness.reason}` };
  if (!result) return { health: 'unknown', reason: 'not yet probed' };
  if (life.suspicion !== undefined) return { health: 'suspect', reason: life.suspicion };
  if (result.kind === 'ready') return { health: 'ready', reason: result.reason };
  const hidden = result.why ?? `readyz ${result.status}`;
  return { health: 'ready', reason: `${hidden}: readiness is hidden` };
}

/** Brings `faults` up to date. The gravest that is confirmed takes the server out, and is returned. */
export function findFaults(evidence: Evidence, turn: Turn): Fault | undefined {
  evidence.faults = faultsOf(evidence, turn);
  const fault = evidence.faults.find(({ isConfirmed }) => isConfirmed);
  if (!fault) return undefined;
  const { kind, reason, since, speed } = fault;
  // Slowness was shown against another server, so it is no shared fault and needs no long settling.
  evidence.standing.wentOut({ health: FAULTS[kind].health, reason }, speed ? Infinity : since);
  return fault;
}

/** In the order of `FAULTS`. */
function faultsOf(evidence: Evidence, turn: Turn): Fault[] {
  const { life, readiness, standing, reads, writes } = evidence;
  const { doubt, refusal } = life;
  const { state, failure } = readiness;
  const { stallTimeout } = turn.settings;
  const faults: Fault[] = [];
  const add = (kind: Fault['kind'], reason: string, since: number, rest?: Partial<Fault>): number =>
    faults.push({ kind, reason, since, isConfirmed: true, witnessFrom: since, ripeAt: 0, ...rest });
  if (doubt?.stage === 'redialing')
    add('silent', doubt.reason, doubt.raisedAt, { isConfirmed: false, ripeAt: Infinity });
  if (doubt?.stage === 'silent') add('silent', doubt.reason, doubt.raisedAt);
  if (refusal) add('refusing', refusal.reason, refusal.since);
  if (state.name === 'shutting-down') add('stopping', 'readyz: shutdown has begun', turn.now);
  for (const speed of [reads, writes]) {
    const { lag, slow, inquiry, probe } = speed;
    const open = !doubt && inquiry.open?.laggedAt !== undefined ? inquiry.open : undefined;
    if (!lag || (!open && !slow)) continue;
    // If it has taken a write since the Lease stood still, one that hangs may be a webhook's bad luck.
    const isLuck = probe === 'write' && inquiry.wasCleared;
    const hangs = open && lag.ms === undefined && stillWaits(open) && !open.isPods && !isLuck;
    const hungAt = hangs ? open.since + stallTimeout * HANG_SHARE : Infinity;
    add(probe === 'write' ? 'unwritable' : 'slow', (slow ?? lag).reason, open?.since ?? turn.now, {
      isConfirmed: slow !== undefined,
      witnessFrom: open?.laggedAt ?? Infinity,
      ripeAt: Math.min(hungAt, lag.since + stallTimeout * LASTING_SHARE),
      speed,
    });
  }
  if (!failure) return faults;
  if (failure.isFlap) add('flapping', 'flapping: its checks keep failing', failure.since);
  // Before `trustedAt`, a witness's 200 may be one that it cached before a shared fault. A failure
  // from the cache is older than it looks, so then only the second ask, a head start later, must wait.
  const trustedAt = failure.faultBy + ETCD_CHECK.staleMs;
  const likelyAt = Math.min(trustedAt, failure.since - ETCD_CHECK.timeoutMs + ETCD_CHECK.staleMs);
  add('unready', failure.reason, failure.since, {
    isConfirmed: failure.confirmedAt !== undefined || standing.outage !== undefined,
    witnessFrom: Math.max(likelyAt, trustedAt - stallTimeout * HEAD_START_SHARE),
    ripeAt: failure.confirmedAt ?? Infinity,
  });
  return faults;
}
