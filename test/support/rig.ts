/** What a test of the whole balancer needs. All that a rig starts ends with its test. */
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'vitest';
import {
  startBalancer,
  type BalancerOptions,
  type Member,
  type PoolEvent,
  type Source,
  type SourceContext,
} from '../../src/index.js';
import {
  createApiServerCertificates,
  StandInApiServer,
  type StandInOptions,
} from '../../src/testing/index.js';
import { startApilb, type Launch } from './apilb-process.js';
import { BlackHole } from './black-hole.js';
import { ChecksummedStream, type StreamShape } from './checksummed-stream.js';
import { eventually } from './eventually.js';
import { StandInKubelet, type KubeletHabits } from './stand-in-kubelet.js';
import { Peer, TcpBackend, type Serve } from './tcp-backend.js';

export const CERTIFICATES = await createApiServerCertificates();

export const addressesOf = (servers: readonly Member[]) => servers.map(({ address }) => address);

/** A source that says what its test tells it to. */
export class ManualSource implements Source {
  context: SourceContext | undefined;
  runs = 0;

  constructor(
    private readonly first?: readonly Member[],
    readonly name = 'manual',
  ) {}

  async run(context: SourceContext): Promise<void> {
    this.runs++;
    this.context = context;
    if (this.first) this.publish(this.first);
    await once(context.signal, 'abort');
  }

  publish(members: readonly Member[]): void {
    this.context?.publish(members);
  }
}

export class Rig {
  private readonly closers: (() => unknown)[] = [];

  own<T extends { close(): unknown }>(thing: T): T {
    this.closers.push(() => thing.close());
    return thing;
  }

  directory(): string {
    const directory = mkdtempSync(join(tmpdir(), 'apilb-'));
    this.closers.unshift(() => rmSync(directory, { recursive: true, force: true }));
    return directory;
  }

  async backend(serve?: Serve, where?: { host?: string; port?: number }) {
    return this.own(await TcpBackend.start(serve, where));
  }

  backends(count: number, serve?: Serve) {
    return Promise.all(Array.from({ length: count }, () => this.backend(serve)));
  }

  async blackHole() {
    return this.own(await BlackHole.start());
  }

  async apiServer(options: Partial<StandInOptions> = {}) {
    const { cert, key, ca: clientCa } = CERTIFICATES;
    return this.own(await StandInApiServer.start({ cert, key, clientCa, ...options }));
  }

  apiServers(count: number) {
    return Promise.all(Array.from({ length: count }, () => this.apiServer()));
  }

  dial({ address }: { address: string }) {
    return this.own(Peer.dial(address));
  }

  stream({ address }: { address: string }, shape?: StreamShape) {
    return this.own(new ChecksummedStream(address, shape));
  }

  /** Resolves once it has had its first answer. */
  async kubelet({ address }: { address: string }, habits?: KubeletHabits) {
    const kubelet = this.own(new StandInKubelet(address, CERTIFICATES.ca, habits));
    await kubelet.nextAnswer();
    return kubelet;
  }

  /** In this process, on free ports. */
  async balancer(options: BalancerOptions) {
    const logs: { level: string; msg: string }[] = [];
    const at = (level: string) => (_fields: unknown, msg: string) => void logs.push({ level, msg });
    const log = { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
    const { sources, ...settings } = { listen: '127.0.0.1:0', admin: '127.0.0.1:0', ...options };
    const balancer = await startBalancer({ ...settings, sources, log });
    this.closers.push(() => balancer.stop());
    const events: PoolEvent[] = [];
    balancer.subscribe((event) => events.push(event));
    const backends = () => balancer.status().backends;
    const get = async (route: string) => (await fetch(`http://${balancer.admin}${route}`)).text();
    return Object.assign(balancer, {
      address: balancer.listeners[0]!,
      logs,
      events,
      get,
      /** Reloads with these settings laid over the first ones. */
      change: (changes: BalancerOptions) => balancer.reload({ ...settings, ...changes }),
      backend: ({ address }: Member) => backends().find((backend) => backend.address === address),
      cuts: () => events.filter(({ type }) => type === 'cut'),
      connections: () => backends().reduce((sum, { connections }) => sum + connections, 0),
      untilAll: (health: string) =>
        eventually(() => backends().length > 0 && backends().every((b) => b.health === health)),
      async metric(series: string) {
        const lines = (await get('/metrics')).split('\n');
        return Number(lines.find((line) => line.startsWith(`${series} `))?.slice(series.length));
      },
    });
  }

  /** The built program. */
  async program(args: string[], launch?: Launch) {
    const running = await startApilb(args, launch);
    this.closers.push(() => running.stop('SIGKILL'));
    return running;
  }

  async close(): Promise<void> {
    for (const close of this.closers.reverse()) await close();
  }
}

export const it = test.extend<{ rig: Rig }>({
  // eslint-disable-next-line no-empty-pattern -- vitest reads a fixture's needs from this pattern
  rig: async ({}, use) => {
    const rig = new Rig();
    await use(rig);
    await rig.close();
  },
});
