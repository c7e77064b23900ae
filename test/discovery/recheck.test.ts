import { expect, test } from 'vitest';
import { Recheck } from '../../src/discovery/recheck.js';

/** The seconds at which a source that lists a and b is told to ask, at its earliest. */
function askedAt(downAt: (second: number) => string, seconds: number) {
  let now = 0;
  const recheck = new Recheck(
    {
      signal: new AbortController().signal,
      lastPublished: () => [{ address: 'a' }, { address: 'b' }],
      conditionOf: (address) => (downAt(now).includes(address) ? 'down' : undefined),
    },
    () => now * 1000,
    () => 0,
  );
  return Array.from({ length: seconds }, (_, second) => second).filter((second) => {
    now = second;
    return recheck.take();
  });
}

test('with every listed server down, a source asks at once, and keeps asking', () => {
  expect(askedAt(() => 'ab', 61)).toEqual([1, 3, 7, 15, 30, 45, 60]);
});

test('with one down for good, it asks ever more seldom', () => {
  expect(askedAt(() => 'a', 6000)).toEqual([30, 90, 210, 450, 930, 1890, 3690, 5490]);
});

test('a server that is back soon causes no question', () => {
  expect(askedAt((second) => (second < 25 ? 'a' : ''), 6000)).toEqual([]);
});

test('servers that fail by turns do not put the question off', () => {
  expect(askedAt((second) => (second % 2 ? 'a' : 'b'), 62)).toEqual([30, 61]);
});
