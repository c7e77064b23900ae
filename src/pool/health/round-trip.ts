import { MAX_STRETCH_MS, NEAR_MARGIN_MS, NOISE_MS } from '../timings.js';

interface Measured {
  readonly usualMs: number;
  readonly lastMs: number;
  readonly leastMs: number;
  readonly verdict: 'first' | 'usual' | 'slower';
}

/** How long a backend takes to answer a probe, and the time-outs that follow from that. */
export class RoundTrip {
  private measured: Measured | undefined;

  get lastMs(): number {
    return this.measured?.lastMs ?? 0;
  }

  /** The least of the recent times, which is the network's share. Infinity before the first. */
  get leastMs(): number {
    return this.measured?.leastMs ?? Infinity;
  }

  get isAsFastAsUsual(): boolean {
    return this.measured?.verdict !== 'slower';
  }

  /** The first answer includes a handshake and whatever else a booting node was doing. */
  get isInDoubt(): boolean {
    return this.measured?.verdict === 'first' && this.lastMs > NOISE_MS;
  }

  /** The usual time falls quickly and rises slowly, so that one pause does not become the norm. */
  record(ms: number): void {
    const leastMs = Math.min(ms, Math.max(this.leastMs, NEAR_MARGIN_MS) * 1.25);
    if (!this.measured) {
      this.measured = { usualMs: ms, lastMs: ms, leastMs, verdict: 'first' };
      return;
    }
    const usual = this.measured.usualMs;
    const usualMs =
      ms < usual
        ? Math.min((usual + ms) / 2, 2 * ms)
        : usual + Math.min(ms - usual, usual + NOISE_MS) / 8;
    const verdict = ms <= 3 * usual + NOISE_MS ? 'usual' : 'slower';
    this.measured = { usualMs, lastMs: ms, leastMs, verdict };
  }

  /** Silence that means down. A new connection needs four round trips, in half of this time. */
  stallMs(stallTimeout: number): number {
    const stretched = Math.max(8 * (this.measured?.usualMs ?? 0), 2 * this.lastMs);
    return Math.max(stallTimeout, Math.min(stretched, MAX_STRETCH_MS));
  }

  /** `ms` on a quick link, and longer on a slow one or with a slow server. */
  stretch(ms: number): number {
    const stretched = 2 * Math.max(this.measured?.usualMs ?? 0, this.lastMs);
    return Math.max(ms, Math.min(stretched, MAX_STRETCH_MS));
  }
}
