/** Remembers failed checks, for a server that never fails for long enough to be unready. */
import { FLAP_MEMORY_MS, WARY_MS } from '../timings.js';

const LAPSES_TO_FLAP = 3;

type State =
  | { readonly name: 'steady' }
  | { readonly name: 'wary'; readonly lapses: number; readonly failedAt: number }
  | { readonly name: 'flapping'; readonly failedAt: number };

export class Flapping {
  private state: State = { name: 'steady' };

  get name(): State['name'] {
    return this.state.name;
  }

  /** When its last lapse began, if that was not its first. */
  get relapsedAt(): number | undefined {
    const { state } = this;
    const hasRelapsed = state.name === 'flapping' || (state.name === 'wary' && state.lapses > 1);
    return hasRelapsed ? state.failedAt : undefined;
  }

  isWatchedClosely(now: number): boolean {
    return this.state.name === 'wary' && now < this.state.failedAt + WARY_MS;
  }

  /** A check failed after one that had passed. */
  lapsed(now: number): void {
    const { state } = this;
    const lapses = state.name === 'wary' ? state.lapses + 1 : 1;
    this.state =
      state.name === 'flapping' || lapses >= LAPSES_TO_FLAP
        ? { name: 'flapping', failedAt: now }
        : { name: 'wary', lapses, failedAt: now };
  }

  passed(now: number): void {
    const { state } = this;
    if (state.name === 'steady' || now < state.failedAt + FLAP_MEMORY_MS) return;
    this.state = { name: 'steady' };
  }
}
