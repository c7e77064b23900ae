import { X509Certificate } from 'node:crypto';
import { createServer as createPlainServer, type Socket } from 'node:net';
import { createServer as createTlsServer, type TLSSocket } from 'node:tls';
import {
  loadPackageDefinition,
  Server,
  ServerCredentials,
  type ServerWritableStream,
  status,
} from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import type { ProtoGrpcType } from '../discovery/curator/generated/curator.js';
import { isSignedBy, nodeIdOf } from '../discovery/curator/identity.js';
import { SCHEMA_PATH } from '../discovery/curator/wire.js';
import type { Address } from '../values/address.js';
import { BreakablePort } from './breakable-port.js';
import type { CertificateAndKey } from './certificate-authority.js';
import type { ClusterPki } from './cluster-pki.js';

const BACKLOG_MESSAGE_BYTES = 2 * 1024 * 1024; // a message is sent once it is larger than this

const { metropolis } = loadPackageDefinition(loadSync(SCHEMA_PATH)) as unknown as ProtoGrpcType;
const { Curator, CuratorLocal } = metropolis.node.core.curator.proto.api;
const WATCH = Curator.service.Watch;
const GET_CURRENT_LEADER = CuratorLocal.service.GetCurrentLeader;
const encodeEvent = WATCH.responseSerialize;

type WatchCall = ServerWritableStream<Parameters<typeof WATCH.requestSerialize>[0], Buffer>;
type LeaderCall = ServerWritableStream<
  object,
  Parameters<typeof GET_CURRENT_LEADER.responseSerialize>[0]
>;

export interface CuratorNode {
  readonly id: string;
  /** An IP address, with no port. Without one, the node has no status. */
  readonly address?: string | undefined;
  /** Whether it runs an API server. */
  readonly controller?: boolean | undefined;
  /** Where it runs a curator, if it does. */
  readonly curatorPort?: number | undefined;
}

export interface EmbeddedCuratorOptions {
  /** Without one it speaks plain text, for `--curator-insecure`. */
  readonly pki?: ClusterPki | undefined;
  /** What it presents in place of a new node certificate from `pki`. */
  readonly identity?: CertificateAndKey | undefined;
  readonly nodes?: Iterable<CuratorNode> | undefined;
  /** 127.0.0.1 unless given. */
  readonly host?: string | undefined;
  /** Any free port unless given. */
  readonly port?: number | undefined;
}

/** One curator, which starts as the leader. Each has its own list of nodes. */
export class EmbeddedCurator {
  /** Watches that it has served as the leader. */
  watches = 0;
  readonly id: string;

  readonly #grpc = new Server({ 'grpc.enable_channelz': 0 });
  readonly #port: BreakablePort;
  readonly #pki: ClusterPki | undefined;
  /** Each node as an encoded event. Events that are joined read as one with all their nodes. */
  readonly #nodes = new Map<string, Buffer>();
  readonly #watchers = new Set<WatchCall>();
  readonly #sockets = new Set<Socket>();
  /** By the client's port: why its calls are refused, or null. */
  readonly #refusals = new Map<number | undefined, string | null>();
  #leader: Address & { readonly id?: string } = this;
  #backlogLimit: number | undefined;
  #heldWatches: WatchCall[] | undefined;

  static async start(options: EmbeddedCuratorOptions = {}): Promise<EmbeddedCurator> {
    const identity = options.identity ?? (await options.pki?.issueNode());
    const curator = new EmbeddedCurator({ ...options, identity });
    await curator.#port.open();
    return curator;
  }

  private constructor({ pki, identity, nodes = [], host, port }: EmbeddedCuratorOptions) {
    this.#pki = pki;
    this.id = identity ? nodeIdOf(new X509Certificate(identity.cert).publicKey) : 'insecure';
    for (const node of nodes) this.setNode(node);
    this.#grpc.addService(
      { Watch: { ...WATCH, responseSerialize: (event: Buffer) => event }, GET_CURRENT_LEADER },
      {
        Watch: (call: WatchCall) => this.#watch(call),
        GET_CURRENT_LEADER: (call: LeaderCall) => this.#tellLeader(call),
      },
    );

    // gRPC's own TLS would refuse a node's certificate, which has no clientAuth usage.
    const injector = this.#grpc.createConnectionInjector(ServerCredentials.createInsecure());
    const admit = (socket: Socket, refusal: string | null): void => {
      const { remotePort } = socket;
      this.#refusals.set(remotePort, refusal);
      this.#sockets.add(socket);
      socket.on('close', () => {
        this.#refusals.delete(remotePort);
        this.#sockets.delete(socket);
      });
      injector.injectConnection(socket.setNoDelay());
    };
    const server = pki
      ? createTlsServer(
          {
            cert: identity?.cert,
            key: identity?.key,
            ca: [], // so that it sends one certificate, and sees just those that the client sent
            requestCert: true,
            rejectUnauthorized: false,
            ALPNProtocols: ['h2'],
          },
          (socket) => admit(socket, refusalOf(socket, pki)),
        )
      : createPlainServer((socket) => admit(socket, null));
    this.#port = new BreakablePort(server, host, port);
  }

  get host(): string {
    return this.#port.host;
  }

  get port(): number {
    return this.#port.port;
  }

  /** `ip:port`. */
  get address(): string {
    return this.#port.address;
  }

  get openWatches(): number {
    return this.#watchers.size;
  }

  /** The flags with which apilb follows this curator. New credentials go into the directory. */
  async clientFlags(directory: string): Promise<string[]> {
    const files = await this.#pki?.writeNodeCredentials(directory);
    const credentials = files
      ? ['--curator-ca', files.ca, '--curator-cert', files.cert, '--curator-key', files.key]
      : ['--curator-insecure'];
    return ['--curator', this.address, ...credentials];
  }

  /** Adds or replaces a node. */
  setNode({ id, address, controller, curatorPort }: CuratorNode): void {
    const roles = controller ? { kubernetesController: {} } : {};
    const runningCurator = curatorPort === undefined ? null : { port: curatorPort };
    const status = address === undefined ? null : { externalAddress: address, runningCurator };
    const event = encodeEvent({ nodes: [{ id, roles, status }] });
    this.#nodes.set(id, event);
    this.send(event);
  }

  removeNode(id: string): void {
    this.#nodes.delete(id);
    this.send(encodeEvent({ nodeTombstones: [{ nodeId: id }] }));
  }

  /** Sends an encoded `WatchEvent`, or any other bytes, to each open watch. */
  send(event: Buffer): void {
    for (const watcher of this.#watchers) watcher.write(event);
  }

  /** Becomes the leader. Like any change of leader, this drops its connections. */
  lead(): void {
    this.follow(this);
  }

  /** Becomes a follower of another curator, or of one whose address it does not know yet. */
  follow(leader?: Address & { readonly id?: string }): void {
    this.#leader = leader ?? { host: '', port: this.port };
    this.#watchers.clear();
    this.#heldWatches?.splice(0);
    for (const socket of this.#sockets) socket.destroy();
  }

  /** New watches end after this many nodes, with the backlog unfinished. Undefined undoes it. */
  endBacklogAfter(nodes: number | undefined): void {
    this.#backlogLimit = nodes;
  }

  /** As a busy leader: keepalives are answered, and no backlog is sent until `releaseBacklogs`. */
  holdBacklogs(): void {
    this.#heldWatches ??= [];
  }

  releaseBacklogs(): void {
    const held = this.#heldWatches ?? [];
    this.#heldWatches = undefined;
    for (const call of held) if (!call.cancelled) this.#sendBacklog(call);
  }

  /** Connections stay open and are still accepted, and nothing is answered until `thaw`. */
  freeze(): void {
    this.#port.freeze();
  }

  thaw(): void {
    this.#port.thaw();
  }

  /** Resets every connection, and closes the port. */
  kill(): void {
    this.#port.crash();
  }

  /** Listens on the same port again, after `kill`. */
  restart(): Promise<void> {
    return this.#port.open();
  }

  /** Safe to call twice. */
  async close(): Promise<void> {
    await this.#port.close();
    this.#grpc.forceShutdown();
  }

  #watch(call: WatchCall): void {
    if (!this.#authenticate(call)) return;
    if (this.#leader !== this) return fail(call, status.UNIMPLEMENTED, 'not the leader');
    if (!call.request.nodesInCluster) return fail(call, status.INVALID_ARGUMENT, 'unknown watch');
    this.watches++;
    if (this.#heldWatches) this.#heldWatches.push(call);
    else this.#sendBacklog(call);
  }

  #sendBacklog(call: WatchCall): void {
    let message: Buffer[] = [];
    let bytes = 0;
    for (const node of [...this.#nodes.values()].slice(0, this.#backlogLimit)) {
      message.push(node);
      bytes += node.length;
      if (bytes <= BACKLOG_MESSAGE_BYTES) continue;
      call.write(Buffer.concat(message));
      message = [];
      bytes = 0;
    }
    const finishes = this.#backlogLimit === undefined;
    if (finishes) message.push(encodeEvent({ progress: 'PROGRESS_LAST_BACKLOGGED' }));
    call.write(Buffer.concat(message));
    if (!finishes) return void call.end();
    this.#watchers.add(call);
    call.on('close', () => this.#watchers.delete(call));
  }

  #tellLeader(call: LeaderCall): void {
    if (!this.#authenticate(call)) return;
    const { id, host, port } = this.#leader;
    if (host === '') return fail(call, status.UNAVAILABLE, 'the leader has no address yet');
    call.write({ leaderNodeId: id, leaderHost: host, leaderPort: port, thisNodeId: this.id });
  }

  #authenticate(call: WatchCall | LeaderCall): boolean {
    const refusal = this.#refusals.get(Number(call.getPeer().split(':').at(-1)));
    if (refusal !== null) fail(call, status.UNAUTHENTICATED, refusal ?? 'unknown connection');
    return refusal === null;
  }
}

function refusalOf(socket: TLSSocket, pki: ClusterPki): string | null {
  const certificate = socket.getPeerX509Certificate();
  if (!certificate || certificate.issuerCertificate) return 'send exactly one client certificate';
  // A node or a user: an owner's certificate may watch too.
  const isMember = isSignedBy(certificate, [new X509Certificate(pki.ca)]);
  return isMember ? null : 'the client certificate is not signed by the cluster CA';
}

function fail(call: WatchCall | LeaderCall, code: status, details: string): void {
  call.emit('error', { code, details });
}
