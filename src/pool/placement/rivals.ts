/** When a slow attempt gets a rival, and on which backend. */
import type { Backend } from '../backend.js';
import { REPLAY_REFILL_MS, RIVAL_MS, RIVAL_PATIENCE_MS } from '../timings.js';
import { RANK, rankOf } from './selection.js';

const STANDING_CREDIT = 4;
const MAX_CREDIT = 64;
// However slow the checks have been, a time-out holds this delay, a rival's twice as long, and a third dial.
const LONGEST_DELAY_SHARE = 0.3;

export function rivalDelayMs(slow: Backend, timeoutMs: number): number {
  return Math.min(slow.evidence.roundTrip.stretch(RIVAL_MS), timeoutMs * LONGEST_DELAY_SHARE);
}

/** A server that is out often answers fastest, so it may rival only one that is out as well. */
export function worstRivalRank(slow: Backend, waitedMs: number): number {
  const rank = rankOf(slow);
  if (rank >= RANK.recovering) return RANK.down;
  return waitedMs < RIVAL_PATIENCE_MS ? Math.max(rank, RANK.unproven) : RANK.unprovenLastResort;
}

/**
 * Rations replayed handshakes. Replays that win earn more of them, as when one server is frozen.
 * Replays that lose run the credit out, as when all are overloaded and must not get twice the work.
 */
export class ReplayRation {
  private credit = STANDING_CREDIT;
  private refilledAt = -Infinity;

  take(now: number): boolean {
    const refilled = this.credit + (now - this.refilledAt) / REPLAY_REFILL_MS;
    this.credit = Math.max(this.credit, Math.min(STANDING_CREDIT, refilled));
    this.refilledAt = now;
    if (this.credit < 1) return false;
    this.credit--;
    return true;
  }

  rewardWin(): void {
    this.credit = Math.min(MAX_CREDIT, this.credit + 2);
  }
}
