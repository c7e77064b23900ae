import { connect, type AddressInfo, type Server, type Socket } from 'node:net';
import { parseAddress } from '../../src/values/address.js';
import { DelayLine } from './delay-line.js';
import type { Lab } from './lab.js';

/** A TCP forwarder before one server. It acknowledges bytes at once, whatever becomes of them. */
export class Middlebox {
  /** Where the lab's clients reach the server through it. */
  readonly address: string;
  roundTripMs = 0;
  private readonly clients = new Set<Socket>();
  private readonly lost = new Set<string>();

  private constructor(
    private readonly listener: Server,
    private readonly target: string,
  ) {
    this.address = `127.0.0.1:${(listener.address() as AddressInfo).port}`;
    listener.on('connection', (client) => this.forward(client));
  }

  static async start(lab: Lab, server: string): Promise<Middlebox> {
    return new Middlebox(await lab.listen('127.0.0.1'), await lab.expose(server));
  }

  /** The connection from this address stays open, and carries nothing more. */
  lose(client: string): void {
    this.lost.add(client);
  }

  close(): void {
    this.listener.close();
    for (const client of this.clients) client.destroy();
  }

  private forward(client: Socket): void {
    const server = connect({ ...parseAddress(this.target, 0), noDelay: true });
    const source = `${client.remoteAddress}:${client.remotePort}`;
    this.clients.add(client.setNoDelay(true));
    client.on('close', () => this.clients.delete(client));
    for (const [from, to] of [
      [client, server],
      [server, client],
    ] as const) {
      const line = new DelayLine(to);
      from.on('data', (bytes: Buffer) => {
        if (!this.lost.has(source)) line.write(bytes, this.roundTripMs / 2);
      });
      from.on('error', () => {}); // `close` follows
      from.on('close', () => {
        if (to === client && this.lost.has(source)) return;
        setTimeout(() => to.destroySoon(), this.roundTripMs);
      });
    }
  }
}
