/** How the server does on a real request. Only `Comparison`, with a quick server, calls it slow. */
import { doubled } from '../../values/backoff.js';
import { SLOW_RETEST } from '../timings.js';

export interface Lag {
  readonly reason: string;
  /** Infinity for a request that failed, and undefined for one that is still under way. */
  readonly ms: number | undefined;
}

/** `sentAt` is that of the last request that the state rests on. */
type State = { readonly sentAt: number } & (
  | { readonly name: 'untimed' }
  | { readonly name: 'quick'; readonly ms: number }
  | { readonly name: 'lagging'; readonly lag: Lag }
  | { readonly name: 'slow' | 'retiming'; readonly slowness: Slowness }
);

interface Slowness {
  readonly reason: string;
  readonly shownAt: number;
  readonly retests: number;
}

export class Speed {
  private state: State = { name: 'untimed', sentAt: -Infinity };

  get name(): State['name'] {
    return this.state.name;
  }

  get sentAt(): number {
    return this.state.sentAt;
  }

  get quickMs(): number | undefined {
    return this.state.name === 'quick' ? this.state.ms : undefined;
  }

  get lag(): Lag | undefined {
    return this.state.name === 'lagging' ? this.state.lag : undefined;
  }

  get slowness(): Slowness | undefined {
    return 'slowness' in this.state ? this.state.slowness : undefined;
  }

  /** From when a slow server may be asked again. */
  get retestAt(): number {
    const { slowness } = this;
    return slowness ? this.sentAt + doubled(SLOW_RETEST, slowness.retests) : Infinity;
  }

  served(sentAt: number, ms: number): void {
    this.state = { name: 'quick', sentAt, ms };
  }

  lagged(sentAt: number, lag: Lag, now: number): void {
    const { slowness, state } = this;
    if (!slowness) this.state = { name: 'lagging', sentAt, lag };
    else if (sentAt > state.sentAt) {
      const shownAt = state.name === 'slow' ? slowness.shownAt : now;
      const retests = slowness.retests + 1;
      this.state = { name: 'slow', sentAt, slowness: { ...slowness, shownAt, retests } };
    }
  }

  outpaced(reason: string, now: number): void {
    const slowness = { reason, shownAt: now, retests: 0 };
    this.state = { name: 'slow', sentAt: this.sentAt, slowness };
  }

  /** It stays out, and its slowness must be shown again before it is grounds for a cut. */
  lookAgain(): void {
    if (this.state.name === 'slow') this.state = { ...this.state, name: 'retiming' };
  }

  /** No request is allowed, or the server could not be asked. */
  forget(sentAt: number): void {
    this.state = { name: 'untimed', sentAt };
  }
}
