/** The portable relay, on Node's `net` module and its documented options only. */
import { once } from 'node:events';
import { createServer } from 'node:net';
import { LISTEN_BACKLOG, notTcpError } from './listening.js';
import { NetLink } from './net-link.js';
import type { Relay } from './relay.js';

export const netRelay: Relay = {
  name: 'net',
  async listen(where, accept) {
    const server = createServer({ allowHalfOpen: true, noDelay: true }, (client) =>
      NetLink.open(client, accept),
    );
    server.listen(
      'fd' in where ? { fd: where.fd } : { host: where.host, port: where.port },
      LISTEN_BACKLOG,
    );
    await once(server, 'listening');
    // A failed accept loses one client, and the server goes on listening.
    server.on('error', () => undefined);
    const bound = server.address();
    if (bound === null || typeof bound === 'string') {
      server.close();
      throw notTcpError();
    }
    return { address: { host: bound.address, port: bound.port }, close: () => void server.close() };
  },
};
