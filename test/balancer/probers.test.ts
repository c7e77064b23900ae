import { expect, test, vi } from 'vitest';
import { ProcessTotals } from '../../src/admin/subject.js';
import { TimedProber } from '../../src/balancer/probers.js';

test('held probes go out when the time has come, but for one that was given up meanwhile', async () => {
  const abandon = vi.fn();
  const probe = vi.fn<(address: string) => () => void>(() => abandon);
  const prober = new TimedProber(new ProcessTotals().probeDuration);
  prober.current = { probe, forget: vi.fn() };
  const ask = (address: string) => prober.probe(address, 'readiness', vi.fn());
  const sent = () => probe.mock.calls.map(([address]) => address);
  let release!: () => void;
  const released = prober.holdUntil(new Promise((resolve) => (release = resolve)));

  const [giveUpFirst, giveUpSecond] = [ask('first'), ask('second')];
  giveUpFirst();
  expect(sent()).toEqual([]);

  release();
  await released;
  ask('third');
  expect(sent()).toEqual(['second', 'third']);
  giveUpSecond();
  expect(abandon).toHaveBeenCalledOnce();
});
