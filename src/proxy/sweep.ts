import { List, type Entry } from '../values/list.js';

const SWEEP_MS = 25;
// A sweep that is this late shows that the process was not running.
const PAUSE_MS = 300;

export interface Swept {
  readonly sweepEntry: Entry<Swept>;
  tick(now: number): void;
}

/** One timer for all the connections that are opening, since nearly all are done before it fires. */
export class Sweep {
  private readonly waiting = new List<Swept>();
  private timer: NodeJS.Timeout | undefined;
  private dueAt = 0;
  private pausedMs = 0;

  /** A clock that stands still while the process does, so that a pause times nothing out. */
  now(): number {
    const now = performance.now();
    if (this.timer && now - this.dueAt > PAUSE_MS) {
      this.pausedMs += now - this.dueAt;
      this.dueAt = now;
    }
    return now - this.pausedMs;
  }

  add(swept: Swept): void {
    this.waiting.add(swept.sweepEntry);
    if (!this.timer) this.schedule();
  }

  delete(swept: Swept): void {
    this.waiting.delete(swept.sweepEntry);
  }

  stop(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
  }

  private schedule(): void {
    this.dueAt = performance.now() + SWEEP_MS;
    this.timer = setTimeout(() => {
      const now = this.now();
      for (const swept of this.waiting) swept.tick(now);
      this.timer = undefined;
      if (this.waiting.size > 0) this.schedule();
    }, SWEEP_MS);
  }
}
