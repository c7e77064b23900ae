/** Requests and streams that a real server relays to a node, where they wait for a long time. */
import { once } from 'node:events';
import { createServer } from 'node:http';
import { request } from 'node:https';
import type { AddressInfo, Socket } from 'node:net';
import type { Balancer } from './balancers.js';
import { nodeProxyPath } from './site.js';
import { all } from './together.js';
import type { Trial } from './trial.js';

const LONG_REQUEST_MS = 60_000;

/** What the client writes, how often, and how long the far end takes to answer, if it does. */
const SHAPES: Record<string, { bytes: number; everyMs: number; answerMs?: number }> = {
  cp: { bytes: 32_768, everyMs: 250 },
  exec: { bytes: 60, everyMs: 7000 },
  'port-forward': { bytes: 400, everyMs: 11_000, answerMs: 25_000 },
};

/** Starts what stands for the node, and returns the path at which the servers relay to it. */
export async function startFarEnd(trial: Trial): Promise<string> {
  const farEnd = createServer((_, response) => {
    setTimeout(() => response.end('done'), LONG_REQUEST_MS).unref();
  });
  farEnd.on('upgrade', ({ headers: { upgrade = '' } }, socket) => {
    socket.write(`HTTP/1.1 101 Switching\r\nconnection: Upgrade\r\nupgrade: ${upgrade}\r\n\r\n`);
    const answerMs = SHAPES[upgrade]?.answerMs;
    socket.on('error', () => {}).on('end', () => socket.destroy());
    socket.on('data', () => {
      if (answerMs) setTimeout(() => socket.write('answer'), answerMs).unref();
    });
  });
  const listener = await trial.lab.listen(trial.lab.clientHost);
  listener.on('connection', (socket) => farEnd.emit('connection', socket));
  trial.defer(() => listener.close());
  return nodeProxyPath((listener.address() as AddressInfo).port);
}

/**
 * Opens one stream of each shape as kubectl does: on a connection of its own, upgraded from
 * HTTP/1.1, with no ALPN. Returns a function that names those that have ended.
 */
export async function openStreams(
  trial: Trial,
  { address }: Balancer,
  path: string,
): Promise<() => string[]> {
  const { lab } = trial;
  const url = `https://${await lab.expose(address)}${path}`;
  const ended: string[] = [];
  const opened = Object.entries(SHAPES).map(async ([upgrade, { bytes, everyMs }]) => {
    const headers = { authorization: `Bearer ${lab.adminToken}`, connection: 'Upgrade', upgrade };
    const options = { ca: lab.certificates.ca, agent: false, ALPNProtocols: [], headers };
    const asked = request(url, options).end();
    asked.on('response', ({ statusCode }) => asked.destroy(new Error(`no upgrade: ${statusCode}`)));
    const [, socket] = (await once(asked, 'upgrade')) as [unknown, Socket];
    const timer = setInterval(() => socket.write(Buffer.alloc(bytes)), everyMs);
    socket.on('error', () => {}).resume();
    socket.on('close', () => {
      clearInterval(timer);
      ended.push(upgrade);
    });
    trial.defer(() => socket.destroy());
  });
  await all(opened);
  return () => [...ended];
}
