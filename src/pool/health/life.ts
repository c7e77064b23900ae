/** Whether the server answers at all. Any answer to any probe shows that it does. */
import { formatDuration } from '../../values/duration.js';
import { LIFE_PROBE_SHARE } from '../timings.js';

export interface Doubt {
  /** A failure steers new clients away at once; silence only when a probe meets it too. */
  readonly cause: 'silence' | 'failure' | 'no route';
  readonly reason: string;
  /** When the first unanswered byte was sent. */
  readonly since: number;
  readonly raisedAt: number;
}

type State =
  | { readonly name: 'alive'; readonly heardAt: number }
  | { readonly name: 'doubted'; readonly doubt: Doubt; readonly redialAt: number }
  | { readonly name: 'redialing'; readonly doubt: Doubt; readonly redialedAt: number }
  | { readonly name: 'silent'; readonly doubt: Doubt; readonly redialedAt: number }
  | { readonly name: 'refusing' };

export class Life {
  private state: State = { name: 'alive', heardAt: -Infinity };

  get name(): State['name'] {
    return this.state.name;
  }

  get doubt(): Doubt | undefined {
    return 'doubt' in this.state ? this.state.doubt : undefined;
  }

  /** When the open doubt was put to a new connection. */
  get redialedAt(): number | undefined {
    return 'redialedAt' in this.state ? this.state.redialedAt : undefined;
  }

  /** Why new clients should go elsewhere meanwhile, if they should. */
  get suspicion(): string | undefined {
    const isMere = this.state.name === 'doubted' && this.state.doubt.cause === 'silence';
    return isMere ? undefined : this.doubt?.reason;
  }

  heardAfter(time: number): boolean {
    return this.state.name === 'alive' && this.state.heardAt > time;
  }

  /** When `timedOut` is due. */
  deadline(stallMs: number, pausedAt: number): number {
    const { state } = this;
    if (state.name === 'doubted') return state.redialAt;
    if (state.name !== 'redialing') return Infinity;
    const silentAt = state.doubt.since + stallMs;
    // If the whole machine stood still, the probe may not have left it. Many pauses earn no more.
    const askedAt = Math.max(state.redialedAt, Math.min(pausedAt, silentAt));
    return Math.max(silentAt, askedAt + stallMs * LIFE_PROBE_SHARE);
  }

  /** A later doubt does not start the clock of an earlier one again. */
  doubted(doubt: Doubt, redialAt: number): void {
    if (!this.doubt) this.state = { name: 'doubted', doubt, redialAt };
  }

  timedOut(now: number, stallMs: number): void {
    const { state } = this;
    if (state.name === 'doubted') {
      this.state = { name: 'redialing', doubt: state.doubt, redialedAt: now };
    } else if (state.name === 'redialing') {
      const { doubt, redialedAt } = state;
      const reason =
        doubt.cause === 'no route' ? doubt.reason : `silent for ${formatDuration(stallMs)}`;
      this.state = { name: 'silent', doubt: { ...doubt, reason }, redialedAt };
    }
  }

  answered(now: number): void {
    this.state = { name: 'alive', heardAt: now };
  }

  refused(): void {
    this.state = { name: 'refusing' };
  }

  /** A route can be back in a moment, so this too must last for the stall time-out. */
  hadNoRoute(reason: string, sentAt: number, now: number): void {
    if (this.state.name === 'silent') return;
    const doubt: Doubt = { since: now, raisedAt: now, ...this.doubt, cause: 'no route', reason };
    this.state = { name: 'redialing', doubt, redialedAt: this.redialedAt ?? sentAt };
  }

  /** Forgets how long the silence has lasted, so that it must be shown again. */
  lookAgain(now: number): void {
    if (!this.doubt) return;
    const doubt = { ...this.doubt, since: now, raisedAt: now };
    this.state = { name: 'doubted', doubt, redialAt: now };
  }
}
