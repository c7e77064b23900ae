/** One look at a server's speed, after a guess that it keeps a client waiting. */
import { doubled, jittered } from '../../values/backoff.js';
import { GUESS_GAPS, IN_VAIN, RETEST } from '../timings.js';
import type { Turn } from '../turn.js';
import type { Flow } from './flow.js';
import { Ration } from './ration.js';

export interface Guess {
  /** The connection that waits. Without one, the cause is a busy watch or the Lease. */
  readonly flow?: Flow;
  /** Heartbeats are failing, so earlier inquiries that came to nothing hold this one back less. */
  readonly isUrgent?: boolean;
  /** A pod caused it. Pods have a ration of their own, and only a lasting lag counts for them. */
  readonly isPods?: boolean;
}

class Pacing extends Ration {
  /** How many inquiries in a row have come to nothing, and the rest that follows the last. */
  inVain = 0;
  rest: { readonly since: number; readonly ms: number } | undefined;
}

export class Inquiry {
  /** `laggedAt` is when its first request was seen to lag. */
  open: (Guess & { readonly since: number; readonly laggedAt?: number }) | undefined;
  /** Whether the server has done well in one since the last `drop`. */
  wasCleared = false;
  private wanted: Guess | undefined;
  private readonly node = new Pacing(GUESS_GAPS.inquiry);
  private readonly pods = new Pacing(GUESS_GAPS.inquiry);

  /** When `begin` is due. A guess that comes too soon is put off, not lost. */
  get dueAt(): number {
    if (this.open || !this.wanted) return Infinity;
    const { opensAt, rest } = this.pacingOf(this.wanted);
    if (!rest) return opensAt;
    return rest.since + (this.wanted.isUrgent ? Math.min(rest.ms, RETEST.firstMs) : rest.ms);
  }

  guessed(guess: Guess): void {
    if (!guess.isPods && this.open?.isPods) this.open = { ...this.open, ...guess, isPods: false };
    if (!guess.isPods || !this.wanted || this.wanted.isPods) this.wanted = guess;
  }

  begin(now: number): void {
    const { wanted } = this;
    this.wanted = undefined;
    if (!wanted || !stillWaits(wanted)) return;
    const pacing = this.pacingOf(wanted);
    pacing.use(now);
    // The rest is over, so if this one is dropped, the ration holds back the next.
    pacing.rest = undefined;
    this.open = { flow: wanted.flow, isPods: wanted.isPods, since: now };
  }

  lagged(sentAt: number, now: number): void {
    if (this.open && sentAt >= this.open.since) this.open = { laggedAt: now, ...this.open };
  }

  cleared(sentAt: number): void {
    if (this.open && sentAt >= this.open.since) this.open = undefined;
    for (const pacing of [this.node, this.pods]) [pacing.inVain, pacing.rest] = [0, undefined];
    this.wasCleared = true;
  }

  /** No other server did better. The whole control plane may be slow, so inquiries back off. */
  cameToNothing({ now, random }: Turn): void {
    const pacing = this.pacingOf(this.open);
    if (this.wanted?.isUrgent) pacing.inVain = 1;
    pacing.rest = { since: now, ms: jittered(doubled(IN_VAIN, 2 * pacing.inVain++), random) };
    this.wanted ??= this.open;
    this.open = undefined;
  }

  drop(): void {
    this.open = this.wanted = undefined;
    this.wasCleared = false;
  }

  private pacingOf(guess: Guess | undefined): Pacing {
    return guess?.isPods ? this.pods : this.node;
  }
}

export const stillWaits = ({ flow }: Guess): boolean => !flow || flow.wait() !== undefined;
