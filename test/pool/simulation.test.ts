/**
 * Random histories against the real pool and sessions. A failure prints its seed; replay it with
 * SIMULATION_SEED, and look harder with SIMULATION_RUNS.
 */
import fc from 'fast-check';
import { expect, it } from 'vitest';
import type { SimulatedLink } from '../simulation/link.js';
import { scene } from '../simulation/scene.js';
import type { SimulatedServer } from '../simulation/server.js';

const SERVED_WITHIN_MS = 8000;
// News of a server is this old at most: the limit on a probe, and the time for which proof holds.
const NEWS_MS = 12_000;
const SAMPLE_MS = 50;
// A heartbeat is 10, a wait for a quiet moment 20, and five backends' probes take a few more.
const MAX_WAKES_A_SECOND = 80;
// A flapping server is remembered for a minute, and a slow one is timed again within another.
const MEMORY_MS = 75_000;

const PATHS = [undefined, 'version', 'lease'] as const;

const server = fc.nat(4);
const step = fc.oneof(
  fc.record({
    do: fc.constant('list'),
    source: fc.constantFrom('list', 'other', 'fallback'),
    which: fc.subarray([0, 1, 2, 3, 4]),
  }),
  fc.record({ do: fc.constant('fail source'), source: fc.constantFrom('list', 'other') }),
  fc.record({
    do: fc.constant('set'),
    server,
    state: fc.constantFrom('up', 'frozen', 'dropped', 'dead'),
  }),
  fc.record({ do: fc.constant('set'), server, state: fc.constantFrom('up', 'frozen') }),
  fc.record({ do: fc.constant('etcd'), server, hasEtcd: fc.boolean() }),
  fc.record({ do: fc.constant('partition'), state: fc.constantFrom('up', 'dropped') }),
  fc.record({ do: fc.constant('pause'), ms: fc.nat(15_000) }),
  fc.record({ do: fc.constant('jump clock'), days: fc.integer({ min: -400, max: 400 }) }),
  fc.record({ do: fc.constant('delay'), server, ms: fc.constantFrom(0, 0, 1500, 6000, Infinity) }),
  fc.record({
    do: fc.constant('lose'),
    kubelet: fc.nat(2),
    how: fc.constantFrom('dropped', 'acknowledged'),
  }),
  fc.record({ do: fc.constant('lose probe connection'), server }),
  fc.record({ do: fc.constant('ask slowly'), kubelet: fc.nat(2), ms: fc.nat(20_000) }),
  fc.record({ do: fc.constant('restart') }),
  fc.record({ do: fc.constant('connect') }),
);
const history = fc.array(fc.tuple(step, fc.oneof(fc.nat(300), fc.nat(3000), fc.nat(40_000))), {
  minLength: 10,
  maxLength: 60,
});
type Step = typeof step extends fc.Arbitrary<infer T> ? T : never;

function play(seed: number, steps: [Step, number][], seen: Record<string, number>) {
  const sources = [
    { name: 'list' },
    { name: 'other' },
    { name: 'fallback', role: 'fallback' as const },
  ];
  const s = scene({ seed, sources, drainTimeout: 5000, mayRequest: PATHS[seed % 3] });
  const { node, time, servers } = s;
  const kubelets = [200, 3000, 10_000].map((everyMs) => s.kubelet(everyMs).kubelet);
  const lastBad = new Map<SimulatedServer, number>();
  const lastAlive = new Map<SimulatedServer, number>();
  const lastMember = new Map<SimulatedServer, number>();
  const counted = new WeakMap<object, Map<string, number>>();
  /** The pool counts an eviction just before it ends the connection. */
  const lastEviction = (home: SimulatedServer) => {
    const { evictions } = node.backendOf(home)!.totals;
    const before = counted.get(evictions);
    counted.set(evictions, new Map(evictions));
    return [...evictions].find(([reason, count]) => count !== before?.get(reason))?.[0];
  };
  const recently = (times: typeof lastBad, one: SimulatedServer) =>
    (times.get(one) ?? -Infinity) > time.now - NEWS_MS;
  /** New clients, each with the backends that were known to be ready and have stayed so. */
  const owed = new Map<SimulatedLink, SimulatedServer[]>();
  const staysReady = (one: SimulatedServer) =>
    one.isServing && s.health(one) === 'ready' && !node.isPaused;

  let second = { began: time.now, wakes: node.wakes };

  const sample = () => {
    if (time.now - second.began >= 1000) {
      expect(node.wakes - second.wakes, 'the pool spun').toBeLessThan(MAX_WAKES_A_SECOND);
      second = { began: time.now, wakes: node.wakes };
    }
    for (const one of servers) {
      if (!one.isServing || (node.isPaused && recently(lastBad, one))) lastBad.set(one, time.now);
      if (s.membership(one) === 'member') lastMember.set(one, time.now);
      if (one.state === 'up') lastAlive.set(one, time.now);
    }
    for (const [link, ready] of owed) {
      const still = ready.filter(staysReady);
      if (link.server) seen.served++;
      if (link.server || still.length === 0 || link.ending === 'reset') owed.delete(link);
      else {
        owed.set(link, still);
        expect(link.ending, 'a client was turned away from a ready backend').toBeUndefined();
        expect(time.now - link.openedAt, 'a client was kept waiting').toBeLessThan(
          SERVED_WITHIN_MS,
        );
      }
    }
  };
  const advance = (ms: number) => {
    for (let left = ms; left > 0; left -= SAMPLE_MS) {
      time.advance(Math.min(left, SAMPLE_MS));
      sample();
    }
  };
  node.onEnded = (link) => {
    const { server: home, ending } = link;
    if (!home || !ending?.endsWith('by apilb')) return;
    const reason = lastEviction(home);
    if (reason === 'drain') {
      expect(node.pool.backends.some((b) => b.isReadyMember)).toBe(true);
      // Through TLS, an answer to one request hides that another is waiting.
      const isSeenToWait = link.pending.size > 0 && link.activity().unanswered > 0;
      const hasWaitedOut = time.now - (lastMember.get(home) ?? 0) >= 60_000;
      expect(isSeenToWait && !hasWaitedOut, 'a move broke a waiting request').toBe(false);
      return void seen.drained++;
    }
    if (reason === 'dead') {
      const isBroken = link.loss !== undefined || recently(lastBad, home);
      expect(
        isBroken || link.activity().sinceReceivedMs > 10_000,
        'a live connection was cut',
      ).toBe(true);
      return void seen.dead++;
    }
    seen.cut++;
    if (reason === 'flapping' && time.now - (lastBad.get(home) ?? -Infinity) < MEMORY_MS) return;
    expect(recently(lastBad, home), `a connection to a good server was cut (${reason})`).toBe(true);
    const better = servers.some(
      (other) => other !== home && node.backendOf(other) && recently(lastAlive, other),
    );
    expect(better, 'a connection was cut with nowhere better to go').toBe(true);
  };
  const picture = () =>
    node.pool.backends.map((b) => [b.address, b.membership, b.health, b.connections.size]);

  for (const [step, thenMs] of steps) {
    if (step.do === 'list')
      node.publish(
        step.which.map((n) => servers[n]),
        step.source,
      );
    if (step.do === 'set') servers[step.server].set(step.state);
    if (step.do === 'etcd') servers[step.server].setEtcd(step.hasEtcd);
    if (step.do === 'partition') for (const one of servers) one.set(step.state);
    if (step.do === 'delay') servers[step.server].delayMs = step.ms;
    if (step.do === 'lose' && kubelets[step.kubelet].link.server)
      kubelets[step.kubelet].link.loss = step.how;
    if (step.do === 'lose probe connection') node.prober.loseKept(servers[step.server]);
    if (step.do === 'ask slowly' && kubelets[step.kubelet].link.server) {
      kubelets[step.kubelet].link.request(undefined, { takesMs: step.ms });
    }
    if (step.do === 'pause') node.pause(step.ms);
    if (step.do === 'jump clock') time.wallOffset += step.days * 86_400_000;
    if (step.do === 'restart' && !node.isPaused) node.restart();
    if (step.do === 'connect') owed.set(node.connect(), servers.filter(staysReady));
    if (step.do === 'fail source' && !node.isPaused) {
      node.pool.tick();
      const before = picture();
      node.pool.sourceFailed(step.source, 'lost');
      expect(picture(), 'a lost source changed something').toEqual(before);
    }
    sample();
    advance(thenMs);
  }

  for (const one of servers) {
    one.set('up');
    one.setEtcd(true);
    one.delayMs = 0;
  }
  node.publish(servers.slice(0, 3));
  sample();
  advance(30_000);
  node.onEnded = () => {};
  time.advance(150_000);
  expect(servers.slice(0, 3).map(s.health), 'it did not recover').toEqual([
    'ready',
    'ready',
    'ready',
  ]);
  for (const kubelet of kubelets) kubelet.stop();
  for (const link of node.links) link.hangUp();
  expect(node.pool.backends.flatMap(({ connections }) => [...connections])).toEqual([]);
  node.pool.stop();
  expect(servers.flatMap(({ peers }) => [...peers])).toEqual([]);
}

it('serves when it can, cuts only for a better place, shrugs off a lost source, and leaks nothing', () => {
  const numRuns = Number(process.env.SIMULATION_RUNS ?? 150);
  const seed = Number(process.env.SIMULATION_SEED ?? 1);
  const seen = { served: 0, cut: 0, dead: 0, drained: 0 };
  fc.assert(
    fc.property(fc.nat(), history, (worldSeed, steps) => play(worldSeed, steps, seen)),
    { numRuns, seed },
  );
  // The histories must reach the cases that the rules are about.
  for (const count of Object.values(seen)) expect(count).toBeGreaterThan(numRuns / 4);
}, 3_600_000);
