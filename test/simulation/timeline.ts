interface Entry {
  time: number;
  order: number;
  run: (() => void) | undefined;
}

const before = (a: Entry, b: Entry) => a.time < b.time || (a.time === b.time && a.order < b.order);

/** A fake clock and a seeded source of chance. The same seed gives the same run. */
export class Timeline {
  now = 0;
  /** How far the wall clock is from the steady one. Changing it is a clock jump. */
  wallOffset = Date.UTC(2026, 0, 1);
  private readonly heap: Entry[] = [];
  private order = 0;

  constructor(private seed = 1) {}

  /** Mulberry32. */
  readonly random = (): number => {
    let mixed = (this.seed = (this.seed + 0x6d2b79f5) | 0);
    mixed = Math.imul(mixed ^ (mixed >>> 15), mixed | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };

  /** Returns a function that cancels it. */
  after(ms: number, run: () => void): () => void {
    const { heap } = this;
    const entry: Entry = { time: this.now + Math.max(0, ms), order: this.order++, run };
    let index = heap.length;
    for (; index > 0 && before(entry, heap[(index - 1) >> 1]); index = (index - 1) >> 1) {
      heap[index] = heap[(index - 1) >> 1];
    }
    heap[index] = entry;
    return () => (entry.run = undefined);
  }

  advance(ms: number): void {
    const end = this.now + ms;
    while (this.heap.length > 0 && this.heap[0].time <= end) {
      const { time, run } = this.pop();
      this.now = time;
      run?.();
    }
    this.now = end;
  }

  /** How long it took to come true, to the nearest 10 ms. Throws if it does not. */
  until(isTrue: () => boolean, limitMs = 60_000): number {
    const start = this.now;
    while (!isTrue()) {
      if (this.now - start >= limitMs) throw new Error(`not within ${limitMs} ms: ${isTrue}`);
      this.advance(10);
    }
    return this.now - start;
  }

  private pop(): Entry {
    const { heap } = this;
    const [top] = heap;
    const last = heap.pop()!;
    let index = 0;
    for (let child = 1; child < heap.length; index = child, child = 2 * child + 1) {
      if (child + 1 < heap.length && before(heap[child + 1], heap[child])) child++;
      if (!before(heap[child], last)) break;
      heap[index] = heap[child];
    }
    if (heap.length > 0) heap[index] = last;
    return top;
  }
}
