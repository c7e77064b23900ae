/** Faults that generated histories seldom reach. Each is the reason for one rule. */
import { expect, it } from 'vitest';
import { setCondition } from '../simulation/history.js';
import { ETCD, idle, repeat, scene, SEEDS, trials } from '../simulation/scene.js';

it('after a long outage of the network, a client does not wait for the next retransmission', () => {
  const s = idle();
  for (const server of s.servers) server.set('dropped');
  s.link.request();
  s.time.advance(27_000);
  for (const server of s.servers) server.set('up');
  // The kernel would try again 24 s from now.
  expect(s.time.until(() => s.link.ending !== undefined)).toBeLessThan(20_000);
});

it("a watch's event after an outage does not make the kernel's old count look like a new fault", () => {
  const s = idle();
  for (const server of s.servers) server.set('dropped');
  s.link.request();
  s.time.advance(14_000);
  for (const server of s.servers) server.set('up');
  s.time.advance(5000);
  s.link.receive();
  s.link.request();
  // The kernel tries again 6.6 s from now.
  s.time.advance(10_000);
  expect([s.link.ending, s.link.pending.size]).toEqual([undefined, 0]);
});

it.for([2000, 4000, 6000, 8000])(
  'a request sent %i ms into an outage is not taken for dead in a second one',
  (afterMs) => {
    const s = idle();
    const setAll = (state: 'up' | 'dropped') => s.servers.forEach((server) => server.set(state));
    setAll('dropped');
    s.failDial(s.home);
    s.time.after(afterMs, () => s.link.request());
    s.time.after(13_000, () => setAll('up'));
    s.time.after(14_000, () => setAll('dropped'));
    s.time.advance(45_000);
    expect(s.link.ending).toBeUndefined();
  },
);

it('a firewall that rejects new connections takes the server out, and its clients stay', () => {
  const s = idle();
  const probe = s.node.prober.probe.bind(s.node.prober);
  let dials = 0;
  s.node.prober.probe = (address, kind, done, connected) => {
    if (kind !== 'life' || address !== s.home.address) return probe(address, kind, done, connected);
    dials++;
    return s.time.after(20, () => done({ kind: 'unreachable', reason: 'no route' }));
  };
  s.node.pool.linkFailed(s.node.backendOf(s.home)!, 'a dial failed', 'opening');
  s.time.advance(60_000);
  expect([s.health(s.home), s.link.ending]).toEqual(['down', undefined]);
  expect(s.node.backendOf(s.home)!.reason).toBe('new connections fail: no route');
  expect(dials).toBeLessThan(20);
});

it('a real request that meets an expired certificate takes the server out', () => {
  const s = idle({ mayRequest: 'version' });
  s.home.handshakeFault = 'expired';
  s.link.request(undefined, { takesMs: 5000 });
  s.time.advance(10_000);
  expect([s.health(s.home), s.link.ending]).toEqual(['down', undefined]);
});

it('a pause of apilb does not put off the next look at the Lease', () => {
  for (const s of trials()) {
    s.time.until(() => s.node.pool.heartbeatAgeMs! < 2000);
    s.node.pause(8000);
    setCondition('failing webhook', s.home, true);
    s.time.advance(40_000);
    expect(s.eventsOf('cut')).toHaveLength(1);
    expect(s.kubelet.worstWaitMs).toBeLessThan(15_000);
  }
});

it("an earlier renewal from a server's cache is not taken for a new one", () => {
  for (const s of trials()) {
    const earlier = s.node.renewTime;
    s.time.until(() => s.node.renewTime !== earlier);
    s.time.advance(5000);
    s.node.renewTime = earlier;
    repeat(s.time, 100, () => s.link.receive());
    setCondition('hung webhook', s.home, true);
    s.time.advance(40_000);
    expect(s.kubelet.worstWaitMs).toBeLessThan(10_000);
  }
});

it('a kubelet whose ping was answered stays, when a webhook hangs all writes but dry runs', () => {
  for (const s of trials()) {
    const { renewTime } = s.node;
    s.time.until(() => s.node.renewTime !== renewTime);
    s.time.advance(1000);
    s.time.after(3000, s.link.request(undefined, { takesMs: Infinity }));
    for (const server of s.servers) {
      const request = server.request.bind(server);
      server.request = (done, options) =>
        request(done, { ...options, takesMs: Infinity, timeoutMs: Infinity });
    }
    s.time.advance(60_000);
    expect(s.link.ending).toBeUndefined();
  }
});

it('a comparison whose witness never gets a connection is given up, and another server is asked', () => {
  for (const seed of SEEDS) {
    const s = idle({ seed, mayRequest: 'version' });
    const probe = s.node.prober.probe.bind(s.node.prober);
    const [unhelpful] = s.others;
    s.node.prober.probe = (address, kind, done, connected) =>
      kind === 'request' && address === unhelpful.address
        ? () => {}
        : probe(address, kind, done, connected);
    s.home.delayMs = Infinity;
    repeat(s.time, 10_000, () => s.link.request());
    s.time.until(() => s.link.ending !== undefined, 600_000);
    expect(s.eventsOf('cut')).toMatchObject([{ cause: 'slow' }]);
  }
});

it('a client with two slow requests is not taken for a kubelet that stopped an hour ago', () => {
  for (const s of trials()) {
    const { renewTime } = s.node;
    s.time.until(() => s.node.renewTime !== renewTime);
    s.time.advance(100);
    s.kubelet.stop();
    s.time.advance(3_600_000);
    const link = s.connect();
    s.time.advance(6000 * s.time.random());
    for (const thenMs of [10_000, 60_000]) {
      link.request(undefined, { takesMs: 25_000 });
      s.time.advance(thenMs);
    }
    expect(s.eventsOf('cut')).toEqual([]);
  }
});

it('a server is still a witness while this machine cannot open a new connection to it', () => {
  const s = scene({ members: 2, mayRequest: 'lease' });
  const [bad, good] = s.servers;
  const [onBad, onGood] = [s.connectTo(bad!), s.connectTo(good!)];
  s.time.advance(20_000);
  s.node.prober.failsLocally = true;
  onGood.loss = 'dropped';
  onGood.request();
  s.time.advance(10_000);
  bad!.setEtcd(false);
  repeat(s.time, 10_000, () => onBad.request());
  s.time.advance(20_000);
  expect(onBad.ending).toBe('reset by apilb');
});

it("a second without file descriptors does not put off the cut of an older kubelet's lost connection", () => {
  for (const s of trials()) {
    s.kubelet.sendsPings = false;
    s.link.loss = 'acknowledged';
    s.time.until(() => s.kubelet.waitMs > 0);
    s.time.after(11_500, () => (s.node.prober.failsLocally = true));
    s.time.after(12_500, () => (s.node.prober.failsLocally = false));
    s.time.advance(60_000);
    expect(s.kubelet.worstWaitMs).toBeLessThan(15_000);
  }
});

it('an older kubelet stays, when a webhook hangs all writes while no dry run can be sent', () => {
  for (const s of trials()) {
    const hang = (on: boolean) => s.servers.forEach((one) => setCondition('hung webhook', one, on));
    s.kubelet.sendsPings = false;
    hang(true);
    s.time.until(() => s.kubelet.waitMs > 0);
    s.node.prober.failsLocally = true;
    s.time.after(12_000, () => hang(false));
    s.time.after(13_000, () => (s.node.prober.failsLocally = false));
    s.time.advance(60_000);
    expect(s.eventsOf('cut')).toEqual([]);
  }
});

it('a check that waits for etcd still counts after a new connection has overtaken it', () => {
  const waits = [...trials()].map((s) => {
    s.home.setEtcd(false);
    s.time.advance(30_000);
    return s.kubelet.worstWaitMs;
  });
  // Its repeat gets a cached 200, so without it every kubelet would wait for a request to hang.
  expect(waits.filter((ms) => ms < 2000).length).toBeGreaterThan(SEEDS.length / 3);
});

it('a failure that others have cached shortens the wait of a kubelet with no credentials', () => {
  const waits = [...trials({ mayRequest: undefined })].map((s) => {
    for (const server of s.servers) repeat(s.time, 300, () => server.checkEtcd(() => {}));
    s.home.setEtcd(false);
    s.time.advance(30_000);
    return s.kubelet.worstWaitMs;
  });
  expect(waits.toSorted((a, b) => a - b)[SEEDS.length / 2]).toBeLessThan(3300);
});

it('a kubelet leaves a server that hangs its requests and all new handshakes', () => {
  for (const s of trials()) {
    s.home.handshakeFault = 'hangs';
    setCondition('stuck', s.home, true);
    s.time.advance(60_000);
    expect(s.kubelet.worstWaitMs).toBeLessThan(15_000);
  }
});

it('heartbeats are said to fail everywhere, although not even the first read of the Lease came back', () => {
  const s = scene({ mayRequest: 'lease' });
  for (const server of s.servers) setCondition('stuck', server, true);
  s.kubelet(10_000);
  s.time.advance(60_000);
  expect(s.eventsOf('heartbeat').map(({ state }) => state)).toContain('failing');
});

it('a connection gets one more try of the kernel while its server is not yet calm', () => {
  const s = idle();
  s.home.set('frozen');
  s.failDial(s.home);
  s.time.advance(1900);
  s.home.set('up');
  s.time.advance(10);
  s.link.loss = 'dropped';
  s.link.request();
  // The fourth try is at 3.2 s.
  expect(s.time.until(() => s.link.ending !== undefined)).toBeGreaterThan(3200);
});

it('a server whose check has just waited for etcd is no witness against one that waits longer', () => {
  const s = idle({ mayRequest: 'lease' });
  for (const server of s.servers) server.setEtcd(false);
  s.link.request();
  s.time.after(1500, () => s.others.forEach((other) => other.setEtcd(true)));
  s.time.after(2500, () => s.home.setEtcd(true));
  s.time.advance(20_000);
  expect([s.link.ending, s.link.pending.size]).toEqual([undefined, 0]);
});

it("an older kubelet's lost connection is cut although it asks faster than a dry run takes", () => {
  for (const s of trials()) {
    for (const server of s.servers) server.writeDelayMs = 900;
    s.kubelet.sendsPings = false;
    s.time.advance(30_000);
    // A renewal that is under way would land, with only its answer lost.
    s.time.until(() => s.kubelet.waitMs === 0);
    s.link.loss = 'acknowledged';
    repeat(s.time, 300, () => s.link.ending ?? s.link.request());
    s.time.advance(60_000);
    expect(s.kubelet.worstWaitMs).toBeLessThan(15_000);
  }
});

it.for(['dropped', 'frozen'] as const)(
  'a stuck server is left as soon as ever, after all were %s for minutes',
  (state) => {
    for (const s of trials({ mayRequest: 'version' })) {
      s.connectTo(s.home);
      repeat(s.time, 5000, () => s.node.links.forEach((link) => link.server && link.request()));
      for (const server of s.servers) server.set(state);
      s.time.advance(180_000);
      for (const server of s.servers) server.set('up');
      s.time.advance(20_000);
      const { link } = s.kubelet;
      link.server!.delayMs = Infinity;
      expect(s.time.until(() => link.ending !== undefined)).toBeLessThan(8000);
    }
  },
);

it.for([8000, 25_000])(
  "an older kubelet's lost connection is cut, after a freeze of %i ms held up its last renewal",
  (frozenMs) => {
    for (const s of trials()) {
      s.kubelet.sendsPings = false;
      for (const server of s.servers) server.set('frozen');
      s.time.advance(frozenMs);
      for (const server of s.servers) server.set('up');
      s.time.advance(3000);
      s.kubelet.link.loss = 'acknowledged';
      s.kubelet.longestWaitMs = 0;
      s.time.advance(60_000);
      expect(s.kubelet.worstWaitMs).toBeLessThan(15_000);
    }
  },
);

it('a check that cannot be sent is not taken for another failure', () => {
  const s = idle();
  s.home.probeOverride = ETCD;
  s.failDial(s.home);
  s.time.until(() => s.health(s.home) === 'unready');
  s.home.probeOverride = undefined;
  s.node.prober.forget(s.home.address);
  s.node.prober.failsLocally = true;
  s.time.after(5000, () => (s.node.prober.failsLocally = false));
  s.time.advance(60_000);
  expect([s.link.ending, s.health(s.home)]).toEqual([undefined, 'ready']);
});

it.for([1100, 1300, 1400])('a server that takes %i ms is left as soon as that has lasted', (ms) => {
  for (const s of trials()) {
    s.home.delayMs = ms;
    s.time.until(() => s.kubelet.waitMs > 0);
    expect(s.time.until(() => s.link.ending !== undefined)).toBeLessThan(5050);
  }
});

it('a check that could not be sent is sent again soon, so the cut comes only a moment later', () => {
  const s = idle();
  s.home.probeOverride = ETCD;
  s.failDial(s.home);
  s.time.until(() => s.health(s.home) === 'unready');
  s.node.prober.forget(s.home.address);
  s.node.prober.failsLocally = true;
  s.time.after(1500, () => (s.node.prober.failsLocally = false));
  expect(s.time.until(() => s.link.ending !== undefined)).toBeLessThan(3000);
});

it('a kubelet leaves a frozen server in time, through 15 s without file descriptors', () => {
  for (const s of trials()) {
    s.home.set('frozen');
    s.failDial(s.home);
    s.node.prober.failsLocally = true;
    s.time.after(15_000, () => (s.node.prober.failsLocally = false));
    s.time.advance(60_000);
    expect(s.kubelet.worstWaitMs).toBeLessThan(15_000);
  }
});

it('a client gets another server in time, when its first is lost after very slow checks', () => {
  const s = scene({ balance: 'home' });
  const home = s.connect().server!;
  home.roundTripMs = 3000;
  s.time.advance(600_000);
  expect(s.health(home)).toBe('ready');
  home.set('dropped');
  const link = s.connect();
  expect([link.ending, link.server === home]).toEqual([undefined, false]);
  expect(link.servedAt! - link.openedAt).toBeCloseTo(1500, -2);
});
