/** Whether the server is given clients. It goes out at once, and needs two good probes to return. */
import { doubled } from '../../values/backoff.js';
import { RECOVERY, STABLE_MS, TROUBLE_FREE_MS } from '../timings.js';

export interface Outage {
  readonly health: 'down' | 'unready' | 'shutting-down';
  readonly reason: string;
}

/** `relapses` counts the times that it has gone out again soon after it came back. */
type State = { readonly relapses: number } & (
  | { readonly name: 'in'; readonly backAt: number; readonly troubledAt: number }
  | { readonly name: 'out'; readonly outage: Outage }
  | { readonly name: 'recovering'; readonly outage: Outage; readonly until: number }
);

export class Standing {
  private state: State = { name: 'in', backAt: -Infinity, troubledAt: -Infinity, relapses: 0 };

  get outage(): Outage | undefined {
    return this.state.name === 'in' ? undefined : this.state.outage;
  }

  /** When the second good probe may count, once there has been a first. */
  get recoversAt(): number | undefined {
    return this.state.name === 'recovering' ? this.state.until : undefined;
  }

  /** When it was last out, failed a check or lagged; Infinity while it is out. */
  get troubledAt(): number {
    return this.state.name === 'in' ? this.state.troubledAt : Infinity;
  }

  isUntroubled(now: number): boolean {
    return now - this.troubledAt >= TROUBLE_FREE_MS;
  }

  troubled(now: number): void {
    if (this.state.name === 'in') this.state = { ...this.state, troubledAt: now };
  }

  wentOut(outage: Outage, now: number): void {
    const { state } = this;
    let { relapses } = state;
    if (state.name === 'in') relapses = now - state.backAt < STABLE_MS ? relapses + 1 : 0;
    this.state = { name: 'out', outage, relapses };
  }

  passed(now: number): void {
    const { state } = this;
    const { relapses } = state;
    if (state.name === 'out') {
      const until = now + doubled(RECOVERY, relapses);
      this.state = { name: 'recovering', outage: state.outage, until, relapses };
    } else if (state.name === 'recovering' && now >= state.until) {
      this.state = { name: 'in', backAt: now, troubledAt: now, relapses };
    }
  }
}
