/** A value's place in one list. Only the list writes to it. */
export class Entry<T> {
  isListed = false;
  previous: Entry<T> | undefined;
  next: Entry<T> | undefined;

  constructor(readonly value: T) {}
}

export interface ReadonlyList<T> extends Iterable<T> {
  readonly size: number;
}

/**
 * An ordered set for what comes and goes with every connection. A long-lived `Set` would leave its
 * outgrown tables in V8's old generation, where they keep closed connections until a full collection.
 */
export class List<T> implements ReadonlyList<T> {
  private head: Entry<T> | undefined;
  private tail: Entry<T> | undefined;
  private count = 0;

  get size(): number {
    return this.count;
  }

  get first(): T | undefined {
    return this.head?.value;
  }

  /** One that is listed already keeps its place. */
  add(entry: Entry<T>): void {
    if (entry.isListed) return;
    entry.isListed = true;
    entry.previous = this.tail;
    if (this.tail) this.tail.next = entry;
    else this.head = entry;
    this.tail = entry;
    this.count++;
  }

  /** Returns whether it was listed. */
  delete(entry: Entry<T>): boolean {
    if (!entry.isListed) return false;
    const { previous, next } = entry;
    if (previous) previous.next = next;
    else this.head = next;
    if (next) next.previous = previous;
    else this.tail = previous;
    entry.isListed = false;
    entry.previous = entry.next = undefined;
    this.count--;
    return true;
  }

  /** Those that were listed at the start, and still are when their turn comes. */
  *[Symbol.iterator](): Iterator<T> {
    const entries: Entry<T>[] = [];
    for (let entry = this.head; entry; entry = entry.next) entries.push(entry);
    for (const entry of entries) if (entry.isListed) yield entry.value;
  }
}
