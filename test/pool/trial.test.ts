/** The trial, as its user meets it: what is cut, how soon, at what cost, and what is said. */
import { describe, expect, it } from 'vitest';
import { describe as sentence } from '../../src/pool/describe.js';
import { statusOf } from '../../src/pool/status.js';
import { Fleet } from '../simulation/fleet.js';
import { flap, repeat, scene, SEEDS, type SceneOptions } from '../simulation/scene.js';
import type { SimulatedServer } from '../simulation/server.js';
import { cutsInAnHour, TROUBLES } from '../simulation/troubles.js';

const CUT = 'reset by apilb';
const MINUTE_MS = 60_000;

/** A node whose kubelet is at a random point between two renewals. */
function node(options: SceneOptions = {}, everyMs = 200) {
  const s = scene({ mayRequest: 'lease', balance: 'home', ...options });
  const started = s.kubelet(everyMs);
  s.time.advance(20_000 + 20_000 * s.time.random());
  s.events.length = 0;
  return { ...s, ...started, members: s.servers.slice(0, 3) };
}

const writesTo = (servers: SimulatedServer[]) =>
  servers.reduce((sum, { counts }) => sum + counts.writes, 0);

describe('a cut gives its evidence', () => {
  it.each<[string, (server: SimulatedServer) => unknown, string, string, string]>([
    ['freezes', (server) => server.set('frozen'), 'down', 'life', 'silent for 2s'],
    ['hangs writes', (server) => (server.writeDelayMs = Infinity), 'slow', 'write', 'Lease hangs'],
    ['answers 500', (server) => (server.refusesWith = 500), 'slow', 'write', 'Lease got 500'],
    ['alone answers 429', (server) => (server.refusesWith = 429), 'slow', 'write', 'got 429'],
  ])('when a server %s', (_, fail, cause, question, words) => {
    const s = node();
    fail(s.home);
    s.time.advance(20_000);
    const [cut, ...more] = s.eventsOf('cut');
    // A server that says 429 gets a patient trial.
    const rounds = s.home.refusesWith === 429 ? 10 : 6;
    expect([cut, more]).toMatchObject([{ cause, trial: { question, rounds } }, []]);
    const { witness } = cut.trial!;
    expect(s.others.map(({ address }) => address)).toContain(witness);
    expect(sentence(cut)).toContain(words);
    expect(sentence(cut)).toContain(`and ${witness} answered; it lost all ${rounds} rounds of`);
  });

  it('and calls a server flapping that has only just recovered', () => {
    const causes = SEEDS.map((seed) => {
      const s = node({ seed }, 10_000);
      flap(s.time, s.home);
      s.time.until(() => s.link.ending === CUT);
      return s.eventsOf('cut')[0].cause;
    });
    expect(new Set(causes)).toEqual(new Set(['slow', 'flapping']));
  });
});

describe('a client leaves a server', () => {
  it.each([1, 60])('that answers it 401, with round trips of %i ms', (roundTripMs) => {
    for (const seed of SEEDS) {
      const s = node({ seed, roundTripMs });
      s.home.refusesWith = 401;
      const hasLeft = () => s.others.includes(s.kubelet.link.server!);
      expect(s.time.until(hasLeft)).toBeLessThan(roundTripMs === 1 ? 1000 : 2500);
    }
  });

  it('that freezes just as every probe connection is lost', () => {
    for (const seed of SEEDS) {
      const s = node({ seed });
      s.node.prober.loseAll();
      s.home.set('frozen');
      expect(s.time.until(() => s.link.ending === CUT)).toBeLessThan(3000);
    }
  });

  it('that freezes while a webhook hangs writes on all servers', () => {
    for (const seed of SEEDS) {
      const s = node({ seed });
      for (const server of s.members) server.writeDelayMs = Infinity;
      s.time.advance(2 * MINUTE_MS * (1 + s.time.random()));
      s.home.set('frozen');
      expect(s.time.until(() => s.link.ending === CUT)).toBeLessThan(10_000);
    }
  });

  it.each(['lease', 'version'] as const)(
    'without etcd no later for its own pings, which the server answers (%s)',
    (mayRequest) => {
      const leavesAfterMs = (seed: number, pings: boolean) => {
        const s = node({ seed, mayRequest });
        s.home.setEtcd(false);
        s.time.until(() => s.kubelet.waitMs > 0);
        if (pings) repeat(s.time, 2000, () => s.link.ending ?? s.link.ping());
        return s.time.until(() => s.link.ending === CUT);
      };
      for (const seed of SEEDS)
        expect(leavesAfterMs(seed, true)).toBeLessThanOrEqual(leavesAfterMs(seed, false));
    },
  );

  it('that a firewall has begun to reject, although no trial can convict it', () => {
    const s = node({ mayRequest: 'version' });
    s.time.until(() => s.link.pending.size === 0);
    s.home.probeOverride = { kind: 'refused', reason: 'connection refused' };
    s.link.loss = 'dropped';
    expect(s.time.until(() => s.link.ending === CUT)).toBeLessThan(2500);
    expect(s.eventsOf('cut')).toMatchObject([{ cause: 'dead' }]);
  });
});

describe('under trouble that all servers share', () => {
  it('nothing is cut when a random fifth of requests take 1.3 s, in a fleet of busy clients', () => {
    for (let seed = 1; seed <= 30; seed++) {
      const s = node({ seed });
      for (const server of s.members) server.luckMs = () => (s.time.random() < 0.2 ? 1300 : 0);
      s.time.advance(45_000);
      expect(s.eventsOf('cut')).toEqual([]);
    }
  });

  it('short stalls cost at most two cuts an hour', () => {
    const hours = SEEDS.slice(0, 5);
    const cuts = hours.flatMap((seed) =>
      cutsInAnHour(TROUBLES['stalls-etcd'], seed, { mayRequest: 'lease' }),
    );
    expect(cuts.length).toBeLessThanOrEqual(2 * hours.length);
  });

  it('a cut that gained little makes trials patient for an hour, and no longer', () => {
    const s = node();
    const freezeFor = (ms: number) => {
      const { link } = s.kubelet;
      const server = link.server!;
      server.set('frozen');
      s.time.advance(ms);
      server.set('up');
      s.time.advance(MINUTE_MS);
      return link.ending === CUT;
    };
    expect([freezeFor(8000), freezeFor(3000), freezeFor(5000), freezeFor(8000)]).toEqual([
      true,
      true,
      false,
      true,
    ]);
    s.time.advance(60 * MINUTE_MS);
    expect(freezeFor(3000)).toBe(true);
  });

  it.each([1000, 30_000])(
    'writes that get 429 with a Retry-After of %i ms are soon fewer than a kubelet’s',
    (retryAfterMs) => {
      const s = node({}, 10_000);
      for (const server of s.members)
        Object.assign(server, { refusesWritesWith: 429, retryAfterMs });
      s.time.advance(2 * MINUTE_MS);
      const [before, renewals] = [writesTo(s.members), s.home.counts.requests];
      s.time.advance(10 * MINUTE_MS);
      const kubelets = Math.max(60, s.home.counts.requests - renewals);
      expect(writesTo(s.members) - before).toBeLessThanOrEqual(kubelets);
      expect(s.eventsOf('cut')).toEqual([]);
    },
  );

  it('a fleet under equal overload cuts nothing, and probes little', () => {
    const fleet = new Fleet(32, 3, { mayRequest: 'lease', balance: 'home' });
    for (const server of fleet.servers) Object.assign(server, { cores: 8, rejectedShare: 0.5 });
    const { total } = fleet.watch(600);
    expect(total.cuts).toBe(0);
    expect(total.probes / 32 / 600).toBeLessThan(0.45);
  });
});

describe('a /readyz that answers 429', () => {
  it('is called overloaded, is asked no sooner than it wishes, and is said to have ended', () => {
    const s = node({}, 10_000);
    for (const server of s.members)
      server.probeOverride = { kind: 'overloaded', retryAfterMs: 30_000 };
    const before = s.home.counts.probes;
    s.time.advance(5 * MINUTE_MS);
    expect(s.home.counts.probes - before).toBeLessThanOrEqual(10);
    expect(s.node.backendOf(s.home)).toMatchObject({
      health: 'ready',
      reason: expect.stringContaining('overloaded'),
    });
    const [warning, ...more] = s.eventsOf('warning');
    expect([warning.message, more]).toEqual([expect.stringContaining('are overloaded'), []]);
    expect(warning.message).not.toContain('credentials');

    for (const server of s.members) server.probeOverride = undefined;
    s.time.advance(3 * MINUTE_MS);
    expect(s.node.backendOf(s.home)!.reason).toBe('readyz 200');
    expect(s.eventsOf('warning').map(({ isOver }) => isOver)).toEqual([undefined, true]);
    expect(s.link.ending).toBeUndefined();
  });
});

describe('with cuts off', () => {
  it('a conviction is reported once, ends nothing, and steers new clients', () => {
    const s = node({ cuts: false });
    s.home.writeDelayMs = Infinity;
    s.time.advance(5 * MINUTE_MS);
    expect(s.eventsOf('would-cut')).toMatchObject([{ cause: 'slow', connections: 1 }]);
    expect([s.link.ending, s.node.backendOf(s.home)!.isConvicted]).toEqual([undefined, true]);
    expect(s.landings()).not.toContain(s.home);
    expect(s.eventsOf('wait')[0].reason).toContain('cuts are off');

    s.node.pool.configure({ ...s.node.settings, cuts: true }, s.node.sources);
    expect(s.time.until(() => s.link.ending === CUT)).toBeLessThan(15_000);
  });

  it('a dead connection is reported once, and stays', () => {
    const s = node({ cuts: false });
    s.time.until(() => s.link.pending.size === 0);
    s.link.loss = 'dropped';
    s.time.advance(40_000);
    expect(s.eventsOf('would-cut')).toMatchObject([{ cause: 'dead' }]);
    expect(s.link.ending).toBeUndefined();
  });
});

describe('for pods', () => {
  /** apilb has no client. The fence counts pods on the first server only. */
  function withPods(options: SceneOptions = {}) {
    const s = scene({ mayRequest: 'lease', balance: 'home', pods: true, ...options });
    const [used, ...others] = s.servers.slice(0, 3);
    s.node.pool.setPodConnections(new Map([[used.address, 3]]));
    s.time.advance(20_000 + 20_000 * s.time.random());
    const isConvicted = () =>
      statusOf(s.node.pool).backends.find(({ address }) => address === used.address)!.convicted;
    return { ...s, used, others, isConvicted };
  }

  it.each<[string, (server: SimulatedServer) => unknown, number]>([
    ['freezes', (server) => server.set('frozen'), 3800],
    ['drops packets', (server) => server.set('dropped'), 3800],
    ['loses etcd', (server) => server.setEtcd(false), 7100],
    ['takes 6 s over each request', (server) => (server.delayMs = 6000), 7100],
  ])('a server that %s is convicted with no client of apilb’s on it', (_, fail, limitMs) => {
    for (const seed of SEEDS) {
      const s = withPods({ seed });
      fail(s.used);
      expect(s.time.until(s.isConvicted)).toBeLessThan(limitMs);
      expect(s.eventsOf('conviction')).toMatchObject([
        { address: s.used.address, convicted: true },
      ]);
      expect(s.eventsOf('cut')).toEqual([]);
    }
  });

  it('only servers that pods are on are watched closely, and all are until the fence says', () => {
    const s = withPods();
    const readsIn = (ms: number) => {
      const members = [s.used, ...s.others];
      for (const { counts } of members) counts.requestProbes = counts.writes = 0;
      s.time.advance(ms);
      return members.map(({ counts }) => Math.round((counts.requestProbes - counts.writes) / 10));
    };
    expect(readsIn(400_000)).toEqual([10, 0, 0]);
    s.node.pool.setPodConnections(undefined);
    expect(readsIn(400_000)).toEqual([10, 10, 10]);
  });

  it('a conviction is lifted while no good server is left, and for good when it recovers', () => {
    const s = withPods();
    s.used.set('frozen');
    s.time.until(s.isConvicted);
    for (const other of s.others) other.set('dead');
    expect(s.time.until(() => !s.isConvicted())).toBeLessThan(100);
    s.others[0].set('up');
    s.time.until(s.isConvicted);
    s.used.set('up');
    s.time.until(() => s.health(s.used) === 'ready');
    expect(s.eventsOf('conviction').map(({ convicted }) => convicted)).toEqual([
      true,
      false,
      true,
      false,
    ]);
  });

  it('no server is convicted when all lose etcd', () => {
    const s = withPods();
    s.node.pool.setPodConnections(undefined);
    for (const server of s.servers) server.setEtcd(false);
    s.time.advance(MINUTE_MS);
    for (const server of s.servers) server.setEtcd(true);
    s.time.advance(MINUTE_MS);
    expect(s.eventsOf('conviction')).toEqual([]);
  });

  it('a server that has left the list is still watched, until its last pod has gone', () => {
    const s = withPods();
    s.node.publish(s.others);
    s.used.set('frozen');
    s.time.until(s.isConvicted, 4000);
    expect(s.membership(s.used)).toBe('draining');
    s.node.pool.setPodConnections(new Map());
    expect(s.membership(s.used)).toBe('former');
  });
});

it('a quiet node wakes about twice in a health interval', () => {
  const s = node({}, 10_000);
  const before = s.node.wakes;
  s.time.advance(1_000_000);
  expect(s.node.wakes - before).toBeLessThan(260);
});

describe('while writes rest, since all servers answer them 429', () => {
  function overloaded(seed: number) {
    const s = node({ seed }, 10_000);
    for (const server of s.members)
      Object.assign(server, { refusesWritesWith: 429, retryAfterMs: 30_000 });
    s.time.advance(MINUTE_MS);
    return s;
  }

  it('a server that loses etcd is still left', () => {
    for (const seed of SEEDS.slice(0, 5)) {
      const s = overloaded(seed);
      s.home.setEtcd(false);
      expect(s.time.until(() => s.link.ending === CUT)).toBeLessThan(30_000);
    }
  });

  it('a server that fails another of its checks keeps its clients', () => {
    for (const seed of SEEDS.slice(0, 5)) {
      const s = overloaded(seed);
      s.home.probeOverride = { kind: 'failing', status: 500, checks: ['kms-providers'] };
      s.time.advance(5 * MINUTE_MS);
      expect([s.health(s.home), s.eventsOf('cut')]).toEqual(['unready', []]);
    }
  });
});
