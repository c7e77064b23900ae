/** Wires the folders together. It decides nothing itself. */
import { hostname } from 'node:os';
import { serveHttp } from '../admin/http-server.js';
import type { ProcessTotals, Status, Subject } from '../admin/subject.js';
import type { Settings } from '../config/schema.js';
import type { Source } from '../discovery/source.js';
import { connectionsWithin, fileLimit } from '../host/file-limit.js';
import type { OnChangeHook } from '../host/on-change.js';
import { isOnNetwork, reachableAt, reaches } from '../host/own-address.js';
import { MAX_SOURCES, type SavedState } from '../host/state-format.js';
import { Pool } from '../pool/pool.js';
import { statusOf } from '../pool/status.js';
import type { PoolSettings } from '../pool/surroundings.js';
import type { PoolEvent, Prober } from '../pool/types.js';
import { loadRelay } from '../proxy/load-relay.js';
import { Proxy } from '../proxy/proxy.js';
import type { Relay } from '../proxy/relay.js';
import { formatAddress, type Address } from '../values/address.js';
import type { ApiCredentials } from '../values/credentials.js';
import { InputError, messageOf } from '../values/errors.js';
import type { Log } from '../values/log.js';
import { oncePerBurst } from '../values/once-per-burst.js';
import { ownClients } from '../values/own-clients.js';
import { sleep } from '../values/sleep.js';
import { VERSION } from '../values/version.js';
import { Credentials } from './credentials.js';
import { Endpoint, type EndpointPlan } from './endpoint.js';
import { logEvent } from './event-log.js';
import { describeUnverified, Limitations } from './limitations.js';
import { Listeners } from './listeners.js';
import { MODULES } from './modules.js';
import { loadProber, TimedProber } from './probers.js';
import { SavedStateKeeper } from './saved-state.js';
import { planOwnSource, planSources, type SourcePlan } from './source-plans.js';
import { SourceRunner } from './source-runner.js';

// Leaves half a second of the three that a stop may take.
const QUIET_WITHIN_MS = 2500;
// After a restart, clients are waiting. Setting up probes and HTTP would hold up their handshakes.
const HEAD_START_MS = 30;

export interface Wiring {
  readonly log: Log;
  readonly totals: ProcessTotals;
  readonly ownSources: readonly Source[];
  readonly inheritedSockets: readonly number[];
}

function forPool(settings: Settings): PoolSettings {
  return { ...settings, nodeName: settings.nodeName ?? hostname() };
}

export class WiredBalancer implements Subject {
  readonly pool: Pool;
  readonly proxy: Proxy;
  readonly totals: ProcessTotals;
  readonly fileLimit = fileLimit();
  readonly endpoints: Readonly<Record<'admin' | 'metrics' | 'control', Endpoint>>;
  private readonly limitations: Limitations;
  private readonly listeners: Listeners;
  private readonly prober: TimedProber;
  private readonly runner: SourceRunner;
  private readonly subscribers = new Set<(event: PoolEvent) => void>();
  private readonly tellHookSoon = oncePerBurst(() => this.tellHook());
  private hook: OnChangeHook | undefined;
  private timer: NodeJS.Timeout | undefined;
  /** Reloads and the stop take turns. */
  private queue: Promise<unknown> = Promise.resolve();
  private stopping: Promise<void> | undefined;

  static async start(settings: Settings, wiring: Wiring): Promise<WiredBalancer> {
    const { log, totals } = wiring;
    const relay = await loadRelay(settings.relay);
    const credentials = await Credentials.load(settings);
    const state = new SavedStateKeeper(log, () => totals.stateWriteFailures++);
    await state.useDirectory(settings.stateDir);
    const saved = await state.load(credentials);
    for (const problem of credentials.problems) {
      // A node that has served before must come up, whatever has become of its credentials.
      if (!Object.values(saved?.sources ?? {}).flat().length) throw new InputError(problem);
      log.error({}, `${problem}. Serving from the state file meanwhile`);
    }
    const balancer = new WiredBalancer(settings, credentials, relay, state, wiring);
    try {
      await balancer.apply(settings, credentials, saved);
    } catch (error) {
      await balancer.stop();
      throw error;
    }
    return balancer;
  }

  private constructor(
    private settings: Settings,
    private credentials: Credentials,
    private readonly relay: Relay,
    private readonly state: SavedStateKeeper,
    private readonly wiring: Wiring,
  ) {
    const { log, totals } = wiring;
    this.totals = totals;
    this.limitations = new Limitations(log);
    this.prober = new TimedProber(totals.probeDuration);
    this.pool = new Pool(forPool(settings), {
      now: () => performance.now(),
      wallNow: () => Date.now(),
      random: Math.random,
      wakeAt: (time) => this.wakeAt(time),
      prober: this.prober,
      isOwnListener: (target) => this.listeners.addresses.some((own) => reaches(target, own)),
      isOnNetwork,
      isOwnClient: (client) => ownClients.has(client),
      emit: (event) => this.emit(event),
      stateChanged: () => this.saveState(),
    });
    this.proxy = new Proxy(this.pool, log, 0);
    this.listeners = new Listeners(relay, this.proxy.accept, wiring.inheritedSockets);
    this.runner = new SourceRunner(this.pool, log, () => this.saveState());
    this.endpoints = {
      admin: new Endpoint('--admin', log),
      metrics: new Endpoint('--metrics', log),
      control: new Endpoint('--control-socket', log),
    };
  }

  status(): Status {
    const { ready, ...rest } = statusOf(this.pool);
    const listeners = this.listeners.addresses.map(formatAddress);
    const relay = this.relay.name;
    const limitations = this.limitations.all;
    return { version: VERSION, pid: process.pid, ready, relay, listeners, ...rest, limitations };
  }

  clientCertificateExpiry(): number | undefined {
    return this.credentials.kubeconfig?.lastGood()?.expiresAt;
  }

  subscribe(listener: (event: PoolEvent) => void): () => void {
    this.subscribers.add(listener);
    return () => this.subscribers.delete(listener);
  }

  /** Cuts no connection. If it rejects, the old settings stay. */
  reload(read: () => Settings | Promise<Settings>): Promise<void> {
    return this.inTurn(async () => {
      if (this.stopping) throw new InputError('the balancer has been stopped');
      try {
        const settings = await read();
        const credentials = await Credentials.load(settings);
        if (credentials.problems.length > 0) throw new InputError(credentials.problems.join('; '));
        if (settings.relay !== this.relay.name) {
          await loadRelay(settings.relay);
          this.wiring.log.warn({}, `--relay ${settings.relay} applies from the next restart`);
        }
        await this.apply(settings, credentials);
        this.totals.reloadFailed = false;
      } catch (error) {
        this.totals.reloadFailed = true;
        throw error;
      }
    });
  }

  /** Closes each connection at a quiet moment. Safe to call twice. */
  stop(): Promise<void> {
    return (this.stopping ??= this.inTurn(async () => {
      this.listeners.close();
      this.pool.stop();
      await Promise.all([
        this.runner.apply([]),
        this.proxy.closeAll(QUIET_WITHIN_MS),
        this.hook?.close(),
        this.state.useDirectory(undefined),
        ...Object.values(this.endpoints).map((endpoint) => endpoint.apply(undefined)),
      ]);
    }));
  }

  private inTurn(task: () => Promise<void>): Promise<void> {
    const done = this.queue.then(task);
    this.queue = done.catch(() => undefined);
    return done;
  }

  private async apply(
    settings: Settings,
    credentials: Credentials,
    saved?: SavedState,
  ): Promise<void> {
    const plans = this.plan(settings, credentials);
    const keepsProber = this.prober.current && settings.health === this.settings.health;
    const prober = keepsProber ? this.prober.current : await this.loadProber(settings);
    const keepsHook = this.hook && settings.onChange === this.settings.onChange;
    const hook = keepsHook ? this.hook : await this.loadHook(settings);
    await this.listeners.apply(settings.listen);

    // Nothing below can fail, and no client is accepted until the pool has its backends.
    const oldHook = keepsHook ? undefined : this.hook;
    this.settings = settings;
    this.credentials = credentials;
    this.limitations.set('kubeconfig', credentials.limitations);
    if (!keepsProber) this.limitations.set('verification', []);
    this.prober.current = prober;
    this.hook = hook;
    this.proxy.maxConnections = settings.maxConnections ?? connectionsWithin(this.fileLimit);
    const movedState = this.state.useDirectory(settings.stateDir);
    if (saved) this.runner.remembered = new Map(Object.entries(saved.remembered));
    const headStart = saved ? this.prober.holdUntil(sleep(HEAD_START_MS)) : Promise.resolve();
    this.pool.configure(forPool(settings), plans, saved);
    if (!keepsHook) this.tellHook();
    await Promise.all([
      this.runner.apply(plans),
      headStart.then(() => this.openEndpoints()),
      movedState,
      oldHook?.close(),
    ]);
  }

  private plan(settings: Settings, credentials: Credentials): SourcePlan[] {
    const via = (): Address => reachableAt(this.listeners.addresses[0] ?? { host: '::', port: 0 });
    const own = this.wiring.ownSources.map(planOwnSource);
    const plans = [...planSources(settings, credentials, via), ...own];
    if (plans.length > MAX_SOURCES) {
      throw new InputError(
        `${plans.length} sources are over the limit of ${MAX_SOURCES}; merge some`,
      );
    }
    const twin = plans.find(({ name }, index) => plans.findIndex((p) => p.name === name) < index);
    if (twin) throw new InputError(`two sources are named ${twin.name}; rename one`);
    return plans;
  }

  private loadProber({ health }: Settings): Promise<Prober> {
    const connectionLost = (address: string): void => {
      const backend = this.pool.backends.find((known) => known.address === address);
      if (backend) this.pool.linkFailed(backend, 'the probe connection closed');
    };
    const credentials = (): ApiCredentials => {
      this.limitations.set('kubeconfig', this.credentials.limitations);
      return this.credentials.forProbes();
    };
    return loadProber(health, credentials, connectionLost, (reason) =>
      this.limitations.set(
        'verification',
        reason === undefined ? [] : [describeUnverified(reason)],
      ),
    );
  }

  private async loadHook({ onChange: program }: Settings): Promise<OnChangeHook | undefined> {
    if (program === undefined) return undefined;
    const { OnChangeHook } = await MODULES.onChange();
    const { log, totals } = this.wiring;
    return new OnChangeHook({ program, log, onRun: (result) => totals.hookRuns[result]++ });
  }

  private async openEndpoints(): Promise<void> {
    const http = (kind: 'admin' | 'metrics'): EndpointPlan | undefined => {
      const where = this.settings[kind];
      return where && { address: formatAddress(where), open: () => serveHttp(kind, where, this) };
    };
    const control = (path: string): EndpointPlan => ({
      address: path,
      open: async () => (await MODULES.controlServer()).serveControl(path, this),
    });
    const { controlSocket } = this.settings;
    await Promise.all([
      this.endpoints.admin.apply(http('admin')),
      this.endpoints.metrics.apply(http('metrics')),
      this.endpoints.control.apply(controlSocket ? control(controlSocket) : undefined),
    ]);
  }

  private wakeAt(time: number): void {
    clearTimeout(this.timer);
    if (time === Infinity) return;
    this.timer = setTimeout(
      () => this.pool.tick(),
      Math.max(1, Math.ceil(time - performance.now())),
    );
  }

  private emit(event: PoolEvent): void {
    logEvent(this.wiring.log, event);
    // Listeners hear of it when the pool has finished, so they see it whole and may act on it.
    for (const listener of this.subscribers) {
      queueMicrotask(() => {
        try {
          if (this.subscribers.has(listener)) listener(event);
        } catch (error) {
          this.wiring.log.error({}, `an event listener failed: ${messageOf(error)}`);
        }
      });
    }
    if (event.type === 'join' || event.type === 'leave') this.tellHookSoon();
  }

  private tellHook(): void {
    const members = this.pool.backends.filter(({ listing }) => listing === 'member');
    this.hook?.membersChanged(
      members.map(({ address, name, sources }) => ({ address, name, sources })),
    );
  }

  private saveState(): void {
    this.state.save(this.credentials, () => ({
      ...this.pool.state(),
      remembered: Object.fromEntries(this.runner.remembered),
    }));
  }
}
