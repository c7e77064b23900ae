import { doubled, type Backoff } from '../../values/backoff.js';
import { MEMORY_MS } from '../timings.js';

/** Spaces something out, further each time, until it has gone unused for a while. */
export class Ration {
  opensAt = -Infinity;
  private streak = 0;

  constructor(private readonly gaps: Backoff) {}

  use(now: number): void {
    if (now - this.opensAt > MEMORY_MS) this.streak = 0;
    this.opensAt = now + doubled(this.gaps, this.streak++);
  }
}
