/** The balancer of one `apilb exec`. The kubeconfig's own server is its member, and the rest fall back. */
import { ProcessTotals } from '../admin/subject.js';
import { WiredBalancer } from '../balancer/balancer.js';
import { checkConsistency, hasSource } from '../config/consistency.js';
import type { Settings } from '../config/schema.js';
import { canLogIn, DEFAULT_SERVER_NAME } from '../credentials/identity.js';
import type { KubeconfigCredentials } from '../credentials/kubeconfig-context.js';
import { hasName } from '../credentials/server-name.js';
import type { Source } from '../discovery/source.js';
import { reachableAt } from '../host/own-address.js';
import type { Backend } from '../pool/backend.js';
import { describe } from '../pool/describe.js';
import type { SourceRole } from '../pool/types.js';
import { parseAddress, type Address } from '../values/address.js';
import { messageOf } from '../values/errors.js';
import { certificateOf } from './certificate.js';
import { Memory, type KnownServer } from './memory.js';
import type { Output, Standbys } from './standbys.js';

// Past the stall time-out, by which a frozen server is known to be down.
const READY_WITHIN_MS = 3000;
// A short command ends before apilb has heard from every server. Once a day, that is waited for.
const LEARN_WITHIN_MS = 1000;
// Most commands have ended by then, and so cost the other servers nothing.
const STANDBYS_AFTER_MS = 250;
const NO_SOURCES = { curator: [], discover: [], dns: [], fallback: [], backendsFile: undefined };

/** The pool hears of its set from `OwnBalancer`. */
const fedSource = (name: string, role: SourceRole): Source => ({
  name,
  role,
  run: () => Promise.resolve(),
});

export class OwnBalancer {
  readonly own: Address;
  readonly listener: Address;
  private standbys: Standbys | undefined;
  private hasOwnBeenReady = false;
  /** Whether the command can verify only a server that has the kubeconfig's own name. */
  private needsOwnName = false;
  /** Each is called when the pool or the standbys may have changed. */
  private readonly waiters = new Set<() => void>();

  /** `given.kubeconfig` has only the one cluster. `mayList` says whether its Endpoints are of use. */
  static async start(
    given: Settings,
    credentials: KubeconfigCredentials,
    mayList: boolean,
    output: Output,
  ): Promise<OwnBalancer> {
    const { log, say } = output;
    checkConsistency(given, true);
    // As this loads, a thread reads Node's root certificates, for which the first probe would wait.
    process.getBuiltinModule('node:tls');
    const { server, serverName, ca } = credentials;
    const memory = new Memory([server, serverName, ca], given.stateDir);
    await memory.load();
    const ownSources = [fedSource('standbys', 'fallback'), fedSource('first-standbys', 'member')];
    const balancer = await WiredBalancer.start(
      { ...given, ...NO_SOURCES, backend: [server], stateDir: undefined },
      { log, totals: new ProcessTotals(), ownSources, inheritedSockets: [] },
      'refuse',
    );
    const namesServers = hasSource(given);
    const lists = !namesServers && mayList && canLogIn(credentials);
    const own = new OwnBalancer(balancer, credentials, memory, namesServers, output);
    own
      .findStandbys(lists ? { ...given, discover: ['endpoints'] } : given)
      .catch((error: unknown) => say(`cannot look for other servers: ${messageOf(error)}`));
    return own;
  }

  private constructor(
    private readonly balancer: WiredBalancer,
    private readonly credentials: KubeconfigCredentials,
    private readonly memory: Memory,
    private readonly namesServers: boolean,
    private readonly output: Output,
  ) {
    this.own = parseAddress(credentials.server, 0);
    this.listener = reachableAt(parseAddress(balancer.status().listeners[0] ?? '', 0));
    balancer.subscribe((event) => {
      if (event.type === 'cut' || event.type === 'would-cut') output.say(describe(event));
      if (!this.hasOwnBeenReady && this.readyOwn) this.publish();
      this.wakeWaiters();
    });
  }

  /** Waits until a server is ready, or all are known not to be. */
  async becomesReady(): Promise<boolean> {
    const { pool } = this.balancer;
    const isHopeless = (): boolean =>
      !pool.awaitsFirstSync && pool.backends.every(({ health }) => health !== 'unknown');
    await this.until(() => this.ready !== undefined || isHopeless(), READY_WITHIN_MS);
    return this.ready !== undefined;
  }

  /** The `tls-server-name` that the command needs, if a standby lacks the kubeconfig's own name. */
  async commonName(): Promise<string | undefined> {
    if (this.memory.state === 'empty' && this.readyOwn) await this.learn();
    const { ready } = this;
    const { ca, serverName, setsServerName } = this.credentials;
    if (ready && !setsServerName && this.known.some(({ lacksName }) => lacksName)) {
      const found = await certificateOf(ready.endpoint, { ca, serverName: DEFAULT_SERVER_NAME });
      // A proxy that routes by name could send another name to another cluster.
      if (found && (!isOwn(ready) || hasName(found, serverName))) return DEFAULT_SERVER_NAME;
    }
    this.needsOwnName = true;
    this.publish();
    return undefined;
  }

  /** Stops the pool, and saves the servers for the next run. */
  async finish(mayWait: boolean): Promise<void> {
    if (mayWait && this.isLearning) await this.learn();
    this.balancer.pool.stop();
    await this.memory.save(this.known).catch((error: unknown) => {
      this.output.say(
        `cannot remember the servers (${messageOf(error)}); give a --state-dir that you can write`,
      );
    });
  }

  private learn(): Promise<void> {
    return this.until(() => this.standbys?.isSettled ?? false, LEARN_WITHIN_MS);
  }

  private async findStandbys(settings: Settings): Promise<void> {
    const { pool } = this.balancer;
    const isOwnDown = (): boolean => pool.backends.some(({ health }) => health === 'down');
    if (!this.isLearning) await this.until(isOwnDown, STANDBYS_AFTER_MS);
    const { Standbys } = await import('./standbys.js');
    const changed = (): void => {
      this.publish();
      this.wakeWaiters();
    };
    this.standbys = await Standbys.start(
      {
        own: this.own,
        settings,
        ...this.output,
        isOwnReady: () => this.readyOwn !== undefined,
        changed,
      },
      this.memory.servers,
    );
    changed();
  }

  private until(isDone: () => boolean, withinMs: number): Promise<void> {
    return new Promise((resolve) => {
      const end = (): void => {
        clearTimeout(deadline);
        this.waiters.delete(look);
        resolve();
      };
      const look = (): void => (isDone() ? end() : undefined);
      const deadline = setTimeout(end, withinMs);
      this.waiters.add(look);
      look();
    });
  }

  private wakeWaiters(): void {
    for (const look of this.waiters) look();
  }

  private publish(): void {
    const { standbys, balancer } = this;
    this.hasOwnBeenReady ||= this.readyOwn !== undefined;
    if (!standbys) return;
    // The pool would keep one that it once had as a last resort.
    const own = balancer.pool.backends.filter(isOwn).map(({ address }) => address);
    balancer.pool.leaveOut(new Set([...standbys.refused].filter((one) => !own.includes(one))));
    if (standbys.usable.size === 0 && !standbys.isSettled) return;
    const members = [...standbys.usable.values()]
      .filter(({ lacksName }) => !(lacksName && this.needsOwnName))
      .map(({ address }) => ({ address }));
    balancer.pool.publish('standbys', members);
    // The pool prefers a member that has yet to answer, such as a frozen one, to any fallback.
    balancer.pool.publish('first-standbys', this.hasOwnBeenReady ? [] : members);
  }

  private get isLearning(): boolean {
    return this.memory.state !== 'fresh' || this.namesServers;
  }

  private get known(): readonly KnownServer[] {
    return this.standbys?.worthRemembering() ?? this.memory.servers;
  }

  private get readyOwn(): Backend | undefined {
    return this.balancer.pool.backends.find((one) => one.health === 'ready' && isOwn(one));
  }

  private get ready(): Backend | undefined {
    return this.readyOwn ?? this.balancer.pool.backends.find(({ health }) => health === 'ready');
  }
}

function isOwn({ sources }: Backend): boolean {
  return sources.includes('backend');
}
