/** Pods get the same failover as any client, and cannot use apilb against one. */
import { describe, expect, it } from 'vitest';
import { POD } from '../../src/pool/types.js';
import { PodLimits } from '../../src/proxy/pod-limits.js';
import { repeat, scene, SEEDS, type SceneOptions } from '../simulation/scene.js';
import type { SimulatedServer } from '../simulation/server.js';

function node(options: SceneOptions = {}) {
  const s = scene({ mayRequest: 'lease', balance: 'home', ...options });
  const started = s.kubelet(10_000);
  s.time.advance(20_000 + 20_000 * s.time.random());
  const pod = () => {
    const link = s.node.connect('h2', POD);
    s.time.until(() => link.server !== undefined);
    return link;
  };
  const podOn = (server: SimulatedServer) => {
    const links = Array.from({ length: 6 }, pod);
    const wanted = links.find((link) => link.server === server)!;
    for (const link of links) if (link !== wanted) link.hangUp();
    return wanted;
  };
  return { ...s, ...started, pod, podOn };
}

describe('pods', () => {
  it('spread over the servers, are moved neither home nor for age, and follow a drain', () => {
    const s = node({ maxConnectionAge: 60_000, returnAfter: 10_000 });
    const links = Array.from({ length: 8 }, s.pod);
    expect(s.servers.slice(0, 3).map((one) => s.node.backendOf(one)!.connections.size)).toEqual([
      3, 3, 3,
    ]);
    repeat(s.time, 10_000, () => links.forEach((link) => link.request()));
    s.time.advance(600_000);
    expect(links.filter(({ ending }) => ending)).toEqual([]);
    s.node.pool.drain([s.node.backendOf(s.others[0]!)!], false);
    s.time.advance(60_000);
    expect(links.filter(({ ending }) => ending).map(({ server }) => server)).toEqual(
      Array(3).fill(s.others[0]),
    );
  });

  it.each<[string, (server: SimulatedServer) => void, number]>([
    ['freezes', (server) => server.set('frozen'), 2100],
    ['loses etcd', (server) => server.setEtcd(false), 5600],
  ])('are cut off a server that %s, well within a leader’s deadline', (_, strike, withinMs) => {
    for (const seed of SEEDS) {
      const s = node({ seed });
      const link = s.podOn(s.others[0]!);
      strike(s.others[0]!);
      link.request();
      expect(s.time.until(() => link.ending !== undefined)).toBeLessThan(withinMs);
    }
  });
});

describe('a pod that means harm', () => {
  it('with broken handshakes and dead-looking connections gets few probes, and no server blamed', () => {
    const s = node();
    s.events.length = 0;
    const before = { ...s.home.counts };
    repeat(s.time, 400, () => {
      s.node.pool.linkFailed(s.node.backendOf(s.home)!, 'a client broke off its handshake', 'pod');
      const link = s.node.connect('h2', POD);
      s.time.after(50, () => {
        link.loss = 'acknowledged';
        s.time.after(2500, link.request());
      });
    });
    s.time.advance(120_000);
    const more = (name: keyof typeof before) => (s.home.counts[name] - before[name]) / 120;
    expect(more('probes') + more('lifeProbes') + more('requestProbes')).toBeLessThan(1.6);
    expect(s.eventsOf('health')).toEqual([]);
    expect(s.events.length).toBeLessThan(40);
    expect(s.node.backendOf(s.home)!.totals.podEvictions).toBeGreaterThan(50);
    expect([s.link.ending, s.node.backendOf(s.home)!.lastCut]).toEqual([undefined, undefined]);
  });

  it('with requests that hang has nobody cut over a blip', () => {
    for (const seed of SEEDS) {
      const s = node({ seed });
      const link = s.podOn(s.home);
      repeat(s.time, 600, () => link.write(500));
      s.time.advance(20_000 + 8000 * s.time.random());
      // It falls between two renewals.
      const renewed = s.node.renewTime;
      s.time.until(() => s.node.renewTime !== renewed);
      s.time.advance(4000 * s.time.random());
      s.home.delayMs = 2800;
      s.time.advance(1500);
      s.home.delayMs = 0;
      s.time.advance(20_000);
      expect(s.link.ending).toBeUndefined();
    }
  });

  it("with requests that hang does not use up the kubelet's comparisons", () => {
    for (const seed of SEEDS) {
      const s = node({ seed });
      const link = s.podOn(s.home);
      repeat(s.time, 600, () => link.write(500));
      s.time.advance(30_000 + 8000 * s.time.random());
      s.home.delayMs = Infinity;
      s.time.advance(20_000);
      expect(s.kubelet.worstWaitMs).toBeLessThan(2500);
    }
  });

  it('neither by chatter nor by slow reading holds the kubelet on a frozen server', () => {
    for (const seed of SEEDS) {
      const s = node({ seed });
      const [talker, reader] = [s.podOn(s.home), s.podOn(s.home)];
      repeat(s.time, 600, () => (talker.write(500), reader.receive()));
      s.time.advance(30_000);
      s.home.set('frozen');
      s.time.advance(20_000);
      expect(s.kubelet.worstWaitMs).toBeLessThan(2300);
      expect(reader.ending).toBeUndefined();
    }
  });
});

describe('the limits on pods', () => {
  const LIMITS = { ofOne: 1024, ofAllClients: 32_000 };
  /** Opens connections until one is refused, and says how many were not, and why. */
  function fill(
    pods: PodLimits,
    address: string,
    { now = 0, limits = LIMITS, closes = false } = {},
  ) {
    for (let count = 0; ; count++) {
      const objection = pods.objection(address, limits, now);
      if (objection) return [count, objection];
      pods.opened(address, now);
      if (closes) pods.closed(address);
    }
  }

  it('hold one address to its connections and its rate, and no other', () => {
    const pods = new PodLimits();
    expect(fill(pods, 'a', { closes: true })).toEqual([1000, 'pod-rate']);
    expect(fill(pods, 'a', { now: 1000, closes: true })).toEqual([100, 'pod-rate']);
    expect(fill(pods, 'b', { now: 60_000, limits: { ...LIMITS, ofOne: 10 } })).toEqual([
      10,
      'pod-limit',
    ]);
    expect([pods.objection('c', LIMITS, 60_000), pods.count]).toEqual([undefined, 1]);
  });

  it('leave half of all places to the node, and half of the rest to modest pods', () => {
    const [pods, limits] = [new PodLimits(), { ...LIMITS, ofAllClients: 200 }];
    const counts = ['a', 'b', 'c', 'd', 'e', 'f'].map(
      (address) => fill(pods, address, { limits })[0],
    );
    expect(counts).toEqual([50, 16, 16, 16, 2, 0]);
  });
});
