import type { ProbeResult } from '../types.js';

/** When a backend's next check is due. */
export class Pace {
  /** A check that was sent by then does not count. */
  dueAt = 0;
  /** How many checks just before the last had the same kind of result. */
  streak = 0;
  private last: { readonly kind: ProbeResult['kind']; readonly at: number } | undefined;

  /** A check that is over does not count, even if it was sent at the same instant. */
  checkBy(time: number): void {
    this.dueAt = Math.min(this.dueAt, Math.max(time, (this.last?.at ?? -Infinity) + 1));
  }

  answered(kind: ProbeResult['kind'], at: number): void {
    this.streak = this.last?.kind === kind ? this.streak + 1 : 0;
    [this.last, this.dueAt] = [{ kind, at }, Infinity];
  }
}
