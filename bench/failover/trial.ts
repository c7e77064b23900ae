import { connect, type Socket } from 'node:net';
import { parseAddress } from '../../src/values/address.js';
import {
  LeaseClient,
  Middlebox,
  type KubectlProxy,
  type Lab,
  type LabApiServer,
} from '../../test/lab/index.js';
import { eventually } from '../../test/support/eventually.js';
import { startBalancer, type Balancer, type BalancerName } from './balancers.js';
import { openConnections } from './connections.js';
import type { RowName } from './results.js';
import { sum } from './server-metrics.js';
import type { Site } from './site.js';
import { startEach } from './together.js';

const QUICK_PACE_MS = 200;
export const KUBELET_PACE_MS = 10_000;
const MAX_STEERING_TRIES = 30; // each has one chance in three

/** The balancers that one row compares. A row that ends in `-kubelet` has a kubelet's pace. */
export interface Group {
  row: RowName;
  names: readonly BalancerName[];
  /** Makes the victim apilb's home, or the server that it prefers. */
  placement?: 'home' | 'prefer';
}

/** One balancer in one run of a row. */
export interface Seat {
  row: RowName;
  /** Between 0 and 1, spread evenly over the runs. */
  phase: number;
  balancer: Balancer;
}

/** A balancer with one client, whose connection leads to the victim. */
export interface Rig extends Seat {
  proxy: KubectlProxy;
  client: LeaseClient;
  paceMs: number;
  /** The balancer's end of the connection that carries the client to the victim. */
  upstream: string;
  /** Whether the connection that the client began with has gone. */
  wasCut(): Promise<boolean>;
}

/** One fault, applied once. It owns the balancers and clients, which are new for each trial. */
export class Trial {
  readonly lab: Lab;
  readonly victim: LabApiServer;
  readonly seats: Seat[] = [];
  /** The victim's comes first. */
  private backends: string[];
  private readonly teardown: (() => unknown)[] = [];

  constructor(
    readonly site: Site,
    turn: number,
    /** Those of the runs that share this trial. Each gets balancers and clients of its own. */
    readonly phases: number[],
    /** Other balancers are left out. */
    readonly included: readonly BalancerName[],
  ) {
    const { lab } = site;
    this.lab = lab;
    this.victim = lab.server(lab.addresses[turn % lab.servers.length] ?? '');
    this.backends = [...new Set([this.victim.address, ...lab.addresses])];
  }

  /** Has this done when the trial ends. */
  defer(step: () => unknown): void {
    this.teardown.push(step);
  }

  /** Balancers that start after this reach each server through one. The victim's comes first. */
  async addMiddleboxes(): Promise<Middlebox[]> {
    const boxes: Middlebox[] = [];
    for (const address of this.backends) {
      const box = await Middlebox.start(this.lab, address);
      this.defer(() => box.close());
      boxes.push(box);
    }
    this.backends = boxes.map(({ address }) => address);
    return boxes;
  }

  startBalancers(groups: Group[]): Promise<Seat[]> {
    const wanted = this.phases.flatMap((phase) =>
      groups.flatMap(({ names, ...group }) =>
        names
          .filter((name) => this.included.includes(name))
          .map((name) => ({ ...group, name, phase })),
      ),
    );
    return startEach(wanted, async ({ row, name, phase, placement }) => {
      const balancer = await this.startPlaced(name, placement);
      this.defer(() => balancer.stop());
      const seat = { row, phase, balancer };
      this.seats.push(seat);
      return seat;
    });
  }

  /** Each client watches the Lease called `watched`, or one that never changes. */
  async startRigs(groups: Group[], watched?: string): Promise<Rig[]> {
    const seats = await this.startBalancers(groups);
    return startEach(seats, async (seat) => {
      const isPlaced = groups.some(({ row, placement }) => row === seat.row && placement);
      const crowd = isPlaced ? [] : await this.occupyOthers(seat.balancer);
      const rig = await this.connectToVictim(seat, watched);
      for (const socket of crowd) socket.destroy();
      return rig;
    });
  }

  async close(): Promise<void> {
    for (const step of this.teardown.splice(0).reverse()) await step();
  }

  private async startPlaced(name: BalancerName, placement: Group['placement']): Promise<Balancer> {
    const start = (flags: string[]): Promise<Balancer> =>
      startBalancer(this.site, name, this.backends, { flags });
    if (placement === undefined) return start([]);
    if (placement === 'prefer') return start([`--prefer=${this.victim.host}/32`]);
    for (let tries = 0; tries < MAX_STEERING_TRIES; tries += 1) {
      const balancer = await start(['--balance=home', `--node-name=node-${tries}`]);
      if ((await balancer.status?.())?.home === this.victim.address) return balancer;
      await balancer.stop();
    }
    throw new Error(`no node name has ${this.victim.address} for its home`);
  }

  /** Leaves the victim with apilb's fewest connections. That is cheaper than trying client after client. */
  private async occupyOthers({ address, status }: Balancer): Promise<Socket[]> {
    if (!status) return [];
    const door = parseAddress(await this.lab.expose(address), 0);
    const counts = async (): Promise<{ all: number; victim: number }> => {
      const { backends } = await status();
      const victim = backends.find((each) => each.address === this.backends[0])?.connections ?? 0;
      return { all: sum(backends.map(({ connections }) => connections)), victim };
    };
    const sockets: Socket[] = [];
    let onVictim: Socket | undefined;
    while (sockets.length < this.backends.length) {
      const socket = connect(door).on('error', () => {});
      this.defer(() => socket.destroy());
      sockets.push(socket);
      await eventually(async () => (await counts()).all === sockets.length);
      if ((await counts()).victim > 0) onVictim ??= socket;
    }
    onVictim?.destroy();
    await eventually(async () => (await counts()).victim === 0);
    return sockets;
  }

  private async connectToVictim(seat: Seat, watched: string | undefined): Promise<Rig> {
    const { lab } = this;
    const { row, phase, balancer } = seat;
    const paceMs = row.endsWith('-kubelet') ? KUBELET_PACE_MS : QUICK_PACE_MS;
    for (let tries = 0; tries < MAX_STEERING_TRIES; tries += 1) {
      const proxy = await lab.kubectlProxy(balancer.address);
      this.defer(() => proxy.stop());
      const older = new Set(
        (await openConnections(lab)).map(({ local, remote }) => local + remote),
      );
      const client = await LeaseClient.start(proxy, paceMs, { offsetMs: phase * paceMs, watched });
      this.defer(() => client.stop());
      const open = (await openConnections(lab, { owners: true })).filter(
        ({ local, remote }) => !older.has(local + remote),
      );
      const first = open.find(({ remote }) => remote === balancer.address);
      // A probe that began meanwhile has sent less than the client has.
      const [upstream] = open
        .filter(({ pid, remote }) => pid === balancer.pid && this.backends.includes(remote))
        .sort((a, b) => b.bytesSent - a.bytesSent);
      if (first && upstream && upstream.remote === this.backends[0]) {
        const wasCut = async (): Promise<boolean> =>
          !(await openConnections(lab)).some(
            ({ local, remote }) => local === first.local && remote === first.remote,
          );
        return { ...seat, proxy, client, paceMs, upstream: upstream.local, wasCut };
      }
      await client.stop();
      await proxy.stop();
    }
    throw new Error(`${balancer.name} never sent its client to ${this.victim.address}`);
  }
}
