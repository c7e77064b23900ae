/** What can be wrong with a server. Its health and the cuts of its connections both follow from here. */
import { ETCD_CHECK, HANG_SHARE, HEAD_START_SHARE, LASTING_SHARE } from '../timings.js';
import type { Turn } from '../turn.js';
import type { CutReason, Health, ProbeKind } from '../types.js';
import type { Evidence } from './evidence.js';
import { stillWaits } from './inquiry.js';
import type { Speed } from './speed.js';

interface Kind {
  readonly health: Health;
  /** Undefined if its connections are left alone. */
  readonly cut: CutReason | undefined;
  /** The probe that shows the fault. */
  readonly probe: ProbeKind;
}

/** The gravest first. */
export const FAULTS = {
  silent: { health: 'down', cut: 'down', probe: 'life' },
  refusing: { health: 'down', cut: 'down', probe: 'life' },
  stopping: { health: 'shutting-down', cut: undefined, probe: 'readiness' },
  slow: { health: 'unready', cut: 'slow', probe: 'request' },
  unwritable: { health: 'unready', cut: 'slow', probe: 'write' },
  flapping: { health: 'unready', cut: 'flapping', probe: 'readiness' },
  unready: { health: 'unready', cut: 'unready', probe: 'readiness' },
} as const satisfies Record<string, Kind>;

export interface Fault {
  readonly kind: keyof typeof FAULTS;
  readonly reason: string;
  /** Until a fault is confirmed, the server still gets clients. */
  readonly isConfirmed: boolean;
  /** When it was first seen. The other servers are asked then, to see whether they share it. */
  readonly since: number;
  /** A witness's probe must be sent from this time on. */
  readonly witnessFrom: number;
  /** From when it has lasted long enough for a cut; 0 if it need not last. */
  readonly ripeAt: number;
  /** For `slow` and `unwritable`, the timing of the requests that lag. */
  readonly speed?: Speed;
}

/** In the order of `FAULTS`. */
export function faultsOf(evidence: Evidence, turn: Turn): Fault[] {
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
