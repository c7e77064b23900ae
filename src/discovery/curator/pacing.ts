/** How a node holds back after a failure: from the leader, and from the log. */
import type { Ending } from './connection.js';
import { CURATOR_TIMINGS } from './timings.js';

/** What a backlog cost, as far as it got. */
export interface BacklogCost {
  readonly nodes: number;
  readonly ms: number;
}

/** The time over which a cluster's nodes come back: each needs a backlog, made one at a time. */
export function spreadMs({ nodes, ms }: BacklogCost, timings = CURATOR_TIMINGS): number {
  return Math.min(timings.maxSpreadMs, Math.max(ms, nodes * Math.max(ms, timings.spreadPerNodeMs)));
}

/** Each try during an election fails in other words. This keeps to the first, so it is logged once. */
export class SteadyReason {
  #shown: (Ending & { readonly since: number }) | undefined;

  constructor(private readonly electionMs: number) {}

  /** What to show for this failure. A refusal needs an operator, and is never held back. */
  after(ending: Ending, now: number): string {
    const shown = this.#shown;
    const isHeld = shown && shown.kind !== 'rejected' && now - shown.since < this.electionMs;
    if (isHeld && ending.kind !== 'rejected') return shown.reason;
    this.#shown = { ...ending, since: now };
    return ending.reason;
  }

  reset(): void {
    this.#shown = undefined;
  }
}
