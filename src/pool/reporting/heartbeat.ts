/** Tells of each gap in the node's heartbeat: that it has begun, that no server would help, and its end. */
import type { Backend } from '../backend.js';
import type { Heartbeat } from '../health/heartbeat.js';
import { RENEWAL } from '../timings.js';
import type { Turn } from '../turn.js';

// Two renewals that are this many periods apart have a gap between them.
const GAP_PERIODS = 1.5;
const POINTS_TO_WEBHOOK =
  'reads work, and these writes are dry runs that put nothing in etcd, which points to a webhook';
const POINTS_TO_NETWORK =
  "no server answers at all, which points to this node's network, unless other nodes see the same";

export class HeartbeatReport {
  /** How many gaps have begun. */
  gaps = 0;
  private told: 'overdue' | 'failing' | 'renewed' = 'renewed';
  /** The last renewal before any gap that is going on. */
  private renewedAt: number | undefined;

  constructor(private readonly heartbeat: Heartbeat) {}

  advance(backends: readonly Backend[], turn: Turn): void {
    const { heartbeat } = this;
    const { renewedAt, periodMs, dueAt } = heartbeat;
    const now = turn.now + turn.pausedMs;
    const isGap = (this.gapUntil(renewedAt) ?? 0) >= GAP_PERIODS * periodMs;
    if (heartbeat.state === 'beating' && (isGap || this.told !== 'renewed')) {
      this.tell('renewed', '', renewedAt, turn);
      // Its time is from before it waited, so the next would seem to follow another gap.
      this.renewedAt = now;
    } else if (this.told === 'renewed' && renewedAt !== undefined && !isGap) {
      this.renewedAt = Math.max(renewedAt, this.renewedAt ?? -Infinity);
    }
    if (!heartbeat.isFailing(turn.now)) return;
    if (this.told === 'renewed' && renewedAt !== undefined) {
      const isKnown = backends.some(({ isUsable }) => isUsable);
      const reason = isKnown ? 'no server has shown a newer one' : 'no server can be asked';
      this.tell('overdue', reason, now, turn);
    }
    // By then a renewal has timed out, and was not just slow.
    if (this.told === 'failing' || turn.now < dueAt + 2 * RENEWAL.periodMs) return;
    const reason = whyAllFail(backends, dueAt);
    if (reason !== undefined) this.tell('failing', reason, now, turn);
  }

  private gapUntil(time: number | undefined): number | null {
    const { renewedAt } = this;
    return time === undefined || renewedAt === undefined ? null : Math.round(time - renewedAt);
  }

  private tell(
    state: HeartbeatReport['told'],
    reason: string,
    time: number | undefined,
    turn: Turn,
  ): void {
    if (this.told === 'renewed') this.gaps++;
    this.told = state;
    turn.emit({ type: 'heartbeat', state, reason, gapMs: this.gapUntil(time) });
  }
}

/** Undefined unless it is known that there is nowhere better to go. */
function whyAllFail(backends: readonly Backend[], dueAt: number): string | undefined {
  const isNews = ({ evidence }: Backend): boolean => evidence.writes.sentAt >= dueAt;
  if (backends.some((one) => isNews(one) && one.evidence.writes.quickMs !== undefined)) return;
  const reasons = backends.flatMap((one) => {
    const why = one.evidence.faults[0] ?? (isNews(one) && one.evidence.writes.lag);
    return why ? `${one.address}: ${why.reason}` : [];
  });
  const isUnasked = (one: Backend): boolean => one.isReadyMember && !isNews(one);
  if (reasons.length === 0 || (reasons.length < 2 && backends.some(isUnasked))) return;
  const readsWell = ({ health, evidence: { reads, writes } }: Backend): boolean =>
    health === 'ready' &&
    reads.quickMs !== undefined &&
    reads.sentAt >= dueAt - RENEWAL.periodMs &&
    !!writes.lag &&
    writes.lag.ms !== Infinity;
  if (backends.some(readsWell)) reasons.push(POINTS_TO_WEBHOOK);
  const members = backends.filter(({ membership }) => membership === 'member');
  if (members.length > 1 && members.every(({ evidence }) => evidence.life.isSilent))
    reasons.push(POINTS_TO_NETWORK);
  return reasons.join('; ');
}
