import fc from 'fast-check';
import { expect, it } from 'vitest';
import { Entry, List } from '../../src/values/list.js';

const entriesUpTo = (length: number) => Array.from({ length }, (_, value) => new Entry(value));

it('holds what a Set would, in the same order', () => {
  const steps = fc.array(fc.tuple(fc.boolean(), fc.nat(4)), { size: 'medium' });
  fc.assert(
    fc.property(steps, (all) => {
      const [list, set, entries] = [new List<number>(), new Set<number>(), entriesUpTo(5)];
      for (const [adds, value] of all) {
        if (adds) list.add(entries[value]);
        if (adds) set.add(value);
        else expect(list.delete(entries[value])).toBe(set.delete(value));
        expect([list.size, list.first, ...list]).toEqual([set.size, [...set][0], ...set]);
      }
    }),
    { seed: 1, numRuns: 50 },
  );
});

it('can be changed while it is walked', () => {
  const [list, entries] = [new List<number>(), entriesUpTo(5)];
  for (const entry of entries.slice(0, 4)) list.add(entry);
  const seen: number[] = [];
  for (const value of list) {
    seen.push(value);
    list.delete(entries[value]);
    list.delete(entries[1]);
    list.add(entries[4]);
  }
  expect(seen).toEqual([0, 2, 3]);
  expect([...list]).toEqual([4]);
});
