import { GUESS_GAPS } from '../timings.js';
import type { Flow } from './flow.js';
import { Ration } from './ration.js';

export interface Suspicion {
  /**
   * `request` and `chatter` are bytes with no answer. `link` is a silent dial or a closed probe
   * connection. `opening` is a client's new connection that came to nothing. `pod` is any of these,
   * where a pod may have caused it.
   */
  readonly cause: 'request' | 'chatter' | 'link' | 'opening' | 'pod';
  readonly reason: string;
  /** When the first unanswered byte was sent. */
  readonly since: number;
  readonly flow?: Flow;
}

/** Rations one backend's suspicions. One that comes too soon is put off, not lost. */
export class Suspicions {
  private readonly rations: Partial<Record<Suspicion['cause'], Ration>> = {};
  private held: readonly Suspicion[] = [];

  /** When there is something to `take`. */
  get dueAt(): number {
    return this.held.reduce((time, held) => Math.min(time, this.rationOf(held).opensAt), Infinity);
  }

  report(suspicion: Suspicion): void {
    this.held = [...this.held.filter(({ cause }) => cause !== suspicion.cause), suspicion];
  }

  /** Hands over the suspicions that are due and still stand. */
  take(now: number): readonly Suspicion[] {
    const due = this.held.filter((held) => this.rationOf(held).opensAt <= now);
    this.held = this.held.filter((held) => !due.includes(held));
    const standing = due.filter(({ flow }) => flow?.activity().unanswered !== 0);
    for (const suspicion of standing) this.rationOf(suspicion).use(now);
    return standing;
  }

  private rationOf({ cause }: Suspicion): Ration {
    return (this.rations[cause] ??= new Ration(GUESS_GAPS[cause]));
  }
}
