/** Plays one history against a node, and judges it by what really happened. */
import assert from 'node:assert/strict';
import { setCondition, type Condition, type History, type Step } from './history.js';
import type { SimulatedKubelet } from './kubelet.js';
import type { Request, SimulatedLink } from './link.js';
import { succeedThroughPipe, type Change } from './plain-pipe.js';
import { scene } from './scene.js';
import type { SimulatedServer } from './server.js';

const SERVED_WITHIN_MS = 8000;
const HEARTBEAT_WITHIN_MS = 15_000;
// When no server took it, the first that does is given 7 s to show that the others are not about to
// follow, and a kubelet that has been refused may sleep for 10 s.
const AFTER_SHARED_FAULT_MS = 30_000;
// News of a server is this old at most: the limit on a probe, and the time for which proof holds.
const NEWS_MS = 12_000;
// By then the kernel has tried seven times, and its next try is as far off again.
const NO_LONGER_WORKS_MS = 25_000;
const SAMPLE_MS = 50;
// Timing silence takes 10, a wait for a quiet moment 20, and five backends' probes a few more.
const MAX_WAKES_A_SECOND = 80;
// To each server, of all kinds together.
const MAX_PROBES = { inMs: 10_000, count: 60 };
const PATHS = [undefined, 'version', 'lease', 'lease'] as const;
const SOURCES = [
  { name: 'list' },
  { name: 'other' },
  { name: 'fallback', role: 'fallback' as const },
];

export type Seen = Record<
  'served' | 'cut' | 'dead' | 'moved' | 'rescued' | 'wouldHaveSucceeded',
  number
>;

export class Play {
  readonly s: ReturnType<typeof scene>;
  /** The first renews the node's Lease. */
  readonly clients: SimulatedKubelet[];
  private readonly changes: Change[] = [];
  private readonly conditions = new Map<
    SimulatedServer,
    { condition: Condition; end(isRenewed?: boolean): void }
  >();
  /** When each server was last in a condition that some other was not in. */
  private readonly worseAt = new Map<SimulatedServer, number>();
  /** Since when each has been a member that would take a heartbeat. */
  private readonly takesSince = new Map<SimulatedServer, number>();
  /** When the last new fault befell the kubelet's way to a server. */
  private struckAt = -Infinity;
  private isRescued = false;
  /** Requests that apilb broke on a working connection, and whether their server was worse than another. */
  private readonly broken = new Map<Request, { isExcused: boolean; why: string }>();
  /** New clients, each with the backends that were known to be ready and have stayed so. */
  private readonly owed = new Map<SimulatedLink, SimulatedServer[]>();
  private readonly probedAt = new Map<string, number[]>();
  private second = { began: 0, wakes: 0 };

  constructor(
    seed: number,
    private readonly seen: Seen,
  ) {
    const balance = seed % 8 < 4 ? 'home' : 'spread';
    const options = { seed, balance, drainTimeout: 5000, returnAfter: 10_000 } as const;
    this.s = scene({ ...options, sources: SOURCES, mayRequest: PATHS[seed % 4] });
    this.clients = [10_000, 200, 3000].map((everyMs) => this.s.kubelet(everyMs).kubelet);
    this.clients[0].sendsPings = seed % 5 > 0;
    this.s.time.until(() => this.s.node.renewTime !== '');
    this.countProbes();
    this.s.node.onEnded = (link) => this.ended(link);
  }

  run(history: History): void {
    const { node, time, servers } = this.s;
    for (const [step, thenMs] of history) {
      this.take(step);
      this.advance(thenMs);
    }
    this.advance(30_000);
    for (const { end } of [...this.conditions.values()]) end();
    node.publish(servers.slice(0, 3));
    this.advance(30_000);
    this.judgeBrokenRequests();
    node.onEnded = () => {};
    time.advance(200_000);
    assert.deepEqual(servers.slice(0, 3).map(this.s.health), ['ready', 'ready', 'ready']);
    for (const client of this.clients) client.stop();
    for (const link of node.links) link.hangUp();
    assert.deepEqual(
      node.pool.backends.flatMap(({ connections }) => [...connections]),
      [],
    );
    node.pool.stop();
    assert.equal(servers.flatMap(({ peers }) => [...peers]).length, 0);
  }

  private take(step: Step): void {
    const { node, time, servers } = this.s;
    const link =
      'client' in step && this.clients[step.client].link.server
        ? this.clients[step.client].link
        : undefined;
    if (step.do === 'fault')
      for (const n of step.which) this.strike(n, step.condition, step.lastsMs);
    if (step.do === 'list')
      node.publish(
        step.which.map((n) => servers[n]),
        step.source,
      );
    if (step.do === 'lose' && link) link.loss ??= step.how;
    if (step.do === 'lose' && step.client === 0) this.struckAt = time.now;
    if (step.do === 'lose probe connection') node.prober.loseKept(servers[step.server]);
    if (step.do === 'lose address' && node.address) node.loseAddress(step.ms);
    if (step.do === 'fail local calls') {
      node.prober.failsLocally = true;
      time.after(step.ms, () => (node.prober.failsLocally = false));
    }
    if (step.do === 'write slowly') {
      const write = () => link?.request(undefined, { takesMs: step.ms, isWrite: true });
      write();
      time.after(step.againMs, write);
    }
    if (step.do === 'watch') {
      for (let ms = 0; ms < step.lastsMs; ms += step.everyMs) {
        time.after(ms, () => {
          const { link } = this.clients[step.client];
          if (link.server?.state === 'up') link.receive();
        });
      }
    }
    if (step.do === 'pause') node.pause(step.ms);
    if (step.do === 'jump clock') time.wallOffset += step.days * 86_400_000;
    if (step.do === 'restart' && !node.isPaused) {
      node.restart();
      this.countProbes();
      this.struckAt = time.now;
    }
    if (step.do === 'connect') this.owed.set(node.connect(), servers.filter(this.staysReady));
    if (step.do === 'fail source' && !node.isPaused) {
      const picture = () =>
        node.pool.backends.map((b) => [b.address, b.membership, b.health, b.connections.size]);
      node.pool.tick();
      const before = picture();
      node.pool.sourceFailed(step.source, 'lost');
      assert.deepEqual(picture(), before, 'a lost source changed something');
    }
    this.sample();
  }

  /** A server is in one condition at a time. */
  private strike(n: number, condition: Condition, lastsMs: number): void {
    const { time, servers } = this.s;
    const one = servers[n];
    const set = (on: boolean) => {
      this.changes.push({ at: time.now, condition, server: n, on });
      setCondition(condition, one, on);
    };
    const last = this.conditions.get(one);
    // The same fault goes on, or the server would answer for an instant and be the better one.
    const goesOn = last?.condition === condition;
    last?.end(goesOn);
    if (!goesOn) set(true);
    const end = (isRenewed = false) => {
      cancel();
      if (!isRenewed) set(false);
      this.conditions.delete(one);
    };
    const cancel = time.after(lastsMs, end);
    this.conditions.set(one, { condition, end });
    if (this.clients[0].link.server === one) this.struckAt = time.now;
  }

  private advance(ms: number): void {
    for (let left = ms; left > 0; left -= SAMPLE_MS) {
      this.s.time.advance(Math.min(left, SAMPLE_MS));
      this.sample();
    }
  }

  private get isNodeWell(): boolean {
    const { node } = this.s;
    return !node.isPaused && !node.prober.failsLocally && node.address !== undefined;
  }

  private readonly staysReady = (one: SimulatedServer) =>
    one.isServing && this.s.health(one) === 'ready' && this.isNodeWell;

  private sample(): void {
    const { node, time, servers } = this.s;
    if (time.now - this.second.began >= 1000) {
      assert.ok(node.wakes - this.second.wakes < MAX_WAKES_A_SECOND, 'the pool spun');
      this.second = { began: time.now, wakes: node.wakes };
    }
    const conditionOf = (one: SimulatedServer) => this.conditions.get(one)?.condition;
    for (const one of servers) {
      const isOdd = servers.some(
        (other) => node.backendOf(other) && conditionOf(other) !== conditionOf(one),
      );
      const wasWorse = node.isPaused && time.now - (this.worseAt.get(one) ?? -Infinity) < NEWS_MS;
      if ((conditionOf(one) && isOdd) || wasWorse) this.worseAt.set(one, time.now);
      const takes = one.isServing && this.isNodeWell && this.s.membership(one) === 'member';
      if (!takes) this.takesSince.delete(one);
      else if (!this.takesSince.has(one)) this.takesSince.set(one, time.now);
    }
    if (node.mayRequest === 'lease') this.judgeHeartbeat();
    this.judgeNewClients();
  }

  /** The second promise. A fault that strikes the kubelet anew starts its own 15 s. */
  private judgeHeartbeat(): void {
    const { time } = this.s;
    const [kubelet] = this.clients;
    if (kubelet.waitMs > 1000) this.isRescued ||= this.takesSince.size > 0;
    else if (this.isRescued) [this.isRescued, this.seen.rescued] = [false, this.seen.rescued + 1];
    const failedAt = time.now - kubelet.waitMs;
    const takenSince = Math.min(...this.takesSince.values());
    const dueAt = Math.max(
      Math.max(failedAt, this.struckAt) + HEARTBEAT_WITHIN_MS,
      takenSince + AFTER_SHARED_FAULT_MS,
    );
    assert.ok(time.now <= dueAt, 'no heartbeat landed in time');
  }

  private judgeNewClients(): void {
    for (const [link, ready] of this.owed) {
      const still = ready.filter(this.staysReady);
      if (link.server) this.seen.served++;
      if (link.server || still.length === 0 || link.ending === 'reset') this.owed.delete(link);
      else {
        this.owed.set(link, still);
        assert.equal(link.ending, undefined, 'a client was turned away from a ready backend');
        assert.ok(this.s.time.now - link.openedAt < SERVED_WITHIN_MS, 'a client was kept waiting');
      }
    }
  }

  private ended(link: SimulatedLink): void {
    const { time, node } = this.s;
    const { server, ending, loss, unacknowledgedSince = time.now } = link;
    if (!server || !ending?.endsWith('by apilb')) return;
    const pending = [...link.pending];
    // The pool says why just after it has ended the connection.
    time.after(0, () => {
      const { kind, reason } = node.pool.lastEnding!;
      this.seen[kind === 'move' ? 'moved' : reason === 'dead' ? 'dead' : 'cut']++;
      if (reason === 'drain' || loss || time.now - unacknowledgedSince > NO_LONGER_WORKS_MS) return;
      const isExcused =
        kind === 'cut' && time.now - (this.worseAt.get(server) ?? -Infinity) < NEWS_MS;
      const why = `${reason} at ${time.now} on ${server.address}`;
      // Its watches break too, although no request may be waiting.
      const isDelivered = link.unacknowledgedSince === undefined;
      assert.ok(
        kind === 'move' || isExcused || !isDelivered,
        `a working connection was cut: ${why}`,
      );
      for (const request of pending) this.broken.set(request, { isExcused, why });
    });
  }

  /** The first promise. */
  private judgeBrokenRequests(): void {
    for (const request of succeedThroughPipe(this.changes, [...this.broken.keys()])) {
      const { isExcused, why } = this.broken.get(request)!;
      assert.ok(isExcused, `a request was broken that a plain pipe would have carried: ${why}`);
      this.seen.wouldHaveSucceeded++;
    }
  }

  private countProbes(): void {
    const { prober } = this.s.node;
    const probe = prober.probe.bind(prober);
    prober.probe = (address, ...rest) => {
      const { now } = this.s.time;
      const times = [...(this.probedAt.get(address) ?? []), now].slice(-MAX_PROBES.count - 1);
      this.probedAt.set(address, times);
      assert.ok(
        times.length <= MAX_PROBES.count || now - times[0] > MAX_PROBES.inMs,
        'too many probes',
      );
      return probe(address, ...rest);
    };
  }
}
