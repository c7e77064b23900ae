import { afterEach, beforeEach, expect, it, vi } from 'vitest';
import { FenceWatch } from '../../src/balancer/fence-watch.js';
import { describeFence } from '../../src/values/fence-events.js';
import type { FenceEnding } from '../../src/values/fence-report.js';
import { fenceReport } from '../support/fence-report.js';

const [A, B] = ['192.0.2.1:6443', '192.0.2.2:6443'];
const RUNNING =
  'the fence is running: it follows the connections to 10.96.0.1:443, through conntrack';
const pass = (ms: number) => vi.advanceTimersByTime(ms);
const ago = (ms: number) => new Date(Date.now() - ms).toISOString();
const ending = (id: number, rest: Partial<FenceEnding> = {}): FenceEnding => ({
  ...{ id, time: ago(0), server: A, reason: 'convicted', outcome: 'ended' },
  ...{ connections: id, clients: ['10.244.0.7 (coredns)'], ...rest },
});

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function start() {
  const told: string[] = [];
  const counted = vi.fn();
  const watch = new FenceWatch('', { emit: (event) => told.push(describeFence(event)), counted });
  return { watch, told, counted };
}

it('shows a missing fence at once, and tells of it once it has had time to start', () => {
  const { watch, told } = start();
  watch.take('no report');
  expect([watch.status.state, told]).toEqual(['stopped', []]);
  pass(20_000);
  watch.take('no report');
  watch.take('no report');
  expect(told).toEqual([expect.stringMatching(/stopped: no report, so pods are not protected/)]);
});

it('gives the counts while the fence reports, and none once it hangs', () => {
  const { watch, told, counted } = start();
  const report = fenceReport({ [A]: 3, [B]: 0 });
  watch.take(report);
  pass(20_000);
  watch.take(report);
  expect(counted).toHaveBeenLastCalledWith(new Map(Object.entries({ [A]: 3, [B]: 0 })));
  pass(1);
  watch.take(report);
  expect(counted).toHaveBeenLastCalledWith(undefined);
  expect(watch.status.servers).toEqual([]);
  watch.take(fenceReport());
  expect(told).toEqual([
    RUNNING,
    expect.stringContaining('has not reported for over 20s'),
    RUNNING,
  ]);
});

it.each([60_000, -60_000])('takes a first report that is %i ms old for none', (ms) => {
  const { watch } = start();
  watch.take(fenceReport({}, { writtenAt: ago(ms) }));
  expect(watch.status.state).toBe('stopped');
});

it.each([3_600_000, -3_600_000])('is not misled when the clock is set by %i ms', (ms) => {
  const { watch, told } = start();
  const report = fenceReport();
  watch.take(report);
  vi.setSystemTime(Date.now() + ms);
  watch.take(report);
  watch.take(fenceReport());
  expect(told).toEqual([RUNNING]);
});

it.each([
  [
    'has a problem',
    () => ({ problems: ['nft is missing; install it'] }),
    'nft is missing; install it',
  ],
  ['has stopped counting', () => ({ countedAt: ago(61_000) }), 'has counted no connections'],
])('calls a fence that %s failing, and does not rely on its counts', (_, fault, reason) => {
  const { watch, told, counted } = start();
  watch.take(fenceReport({ [A]: 1 }, fault()));
  expect(told).toEqual([expect.stringMatching(`^the fence is failing: .*${reason}`)]);
  expect(counted).toHaveBeenLastCalledWith(undefined);
});

it('tells of each ending once, through a gap in the reports and a restart of the fence', () => {
  const { watch, told } = start();
  const endings = [ending(1, { time: ago(1) }), ending(2)];
  const servers = [{ address: A, connections: 0, fenced: 'convicted' as const }];
  watch.take(fenceReport({}, { endings, servers }));
  watch.take('unreadable');
  watch.take(fenceReport({}, { endings: [...endings, ending(3, { outcome: 'failed' })] }));
  watch.take(fenceReport({}, { startedAt: ago(0), endings: [ending(1, { reason: 'drained' })] }));
  expect(told.filter((line) => line.includes(A))).toEqual([
    `the fence keeps pods off ${A}, which is convicted`,
    `the fence ended 2 connections of pods to ${A}, which was convicted: 10.244.0.7 (coredns)`,
    `the fence no longer keeps pods off ${A}`,
    `the fence could not end 3 connections of pods to ${A}, which was convicted: 10.244.0.7 (coredns)`,
    `the fence ended 1 connection of pods to ${A}, which was drained: 10.244.0.7 (coredns)`,
  ]);
});
