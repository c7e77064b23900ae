import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Server, type Socket } from 'node:net';
import { type Address, formatAddress } from '../values/address.js';

const LOOPBACK = '127.0.0.1';
const SOCKET_OPTIONS = { allowHalfOpen: true, noDelay: true };

/**
 * The public port of a server in this process, which can fail as a process of its own would.
 * The server itself listens on a private loopback port, and knows nothing of it.
 */
export class BreakablePort {
  readonly #front = createServer(SOCKET_OPTIONS, (client) => this.#accept(client));
  readonly #sockets = new Set<Socket>();
  /** Each connection to the server itself, and whether it has been lost. */
  readonly #paths = new Map<Socket, { lost: boolean }>();
  readonly #server: Server;
  #address: Address;
  /** While frozen, what would have happened. A socket is paused at its first chunk. */
  #held: (() => void)[] | undefined;

  constructor(server: Server, host = LOOPBACK, port = 0) {
    this.#server = server;
    this.#address = { host, port };
  }

  get host(): string {
    return this.#address.host;
  }

  get port(): number {
    return this.#address.port;
  }

  get address(): string {
    return formatAddress(this.#address);
  }

  /** Listens, after the first time on the same port. */
  async open(): Promise<void> {
    if (this.#front.listening) return;
    try {
      if (!this.#server.listening) await once(this.#server.listen(0, LOOPBACK), 'listening');
      await once(this.#front.listen(this.port, this.host), 'listening');
    } catch (error) {
      this.#server.close();
      throw error;
    }
    this.#address = { host: this.host, port: (this.#front.address() as AddressInfo).port };
  }

  /** As under SIGSTOP: connections are still accepted, and nothing passes either way. */
  freeze(): void {
    this.#held ??= [];
  }

  thaw(): void {
    const held = this.#held ?? [];
    this.#held = undefined;
    for (const step of held) step();
  }

  /**
   * The connection that the server sees coming from this port stays open, and carries nothing more.
   * What the client sends is still acknowledged, as by a middlebox.
   */
  lose(remotePort: number): void {
    for (const [socket, path] of this.#paths) if (socket.localPort === remotePort) path.lost = true;
  }

  /** Refuses new connections, and leaves open ones alone. */
  stopAccepting(): void {
    this.#front.close();
  }

  /** Refuses new connections, and resets open ones. */
  crash(): void {
    this.#held = undefined;
    this.stopAccepting();
    for (const socket of this.#sockets) reset(socket);
  }

  /** Safe to call twice. */
  async close(): Promise<void> {
    const closed = [...this.#sockets].map(
      (socket) => new Promise((resolve) => socket.once('close', resolve)),
    );
    this.crash();
    this.#server.close();
    await Promise.all(closed);
  }

  #whenRunning(step: () => void): void {
    if (this.#held) this.#held.push(step);
    else step();
  }

  #accept(client: Socket): void {
    const { port } = this.#server.address() as AddressInfo;
    const server = connect({ host: LOOPBACK, port, ...SOCKET_OPTIONS });
    const path = { lost: false };
    this.#paths.set(server, path);
    server.on('close', () => this.#paths.delete(server));
    this.#forward(client, server, () => path.lost);
    this.#forward(server, client, () => path.lost);
  }

  #forward(from: Socket, to: Socket, isLost: () => boolean): void {
    this.#sockets.add(from);
    from.on('close', () => this.#sockets.delete(from));
    from.on('data', (chunk) => {
      if (isLost()) return;
      from.pause();
      this.#whenRunning(() => to.write(chunk, () => from.resume()));
    });
    const passOn = (step: () => void): void => {
      if (!isLost()) this.#whenRunning(step);
    };
    from.on('end', () => passOn(() => to.end()));
    from.on('error', () => passOn(() => reset(to)));
  }
}

function reset(socket: Socket): void {
  // Node can reset neither a socket that is still connecting nor one that is ending.
  if (socket.destroyed || socket.connecting || socket.writableEnded) socket.destroy();
  else socket.resetAndDestroy();
}
