/** The open connections, each with its client's process where the caller may see that. */
import type { Arguments } from '../config/flags.js';
import { readAdminJson } from '../node/admin-client.js';
import type { ConnectionStatus } from '../pool/types.js';
import { formatAddress } from '../values/address.js';
import { formatRoughly } from '../values/duration.js';
import { holdersOf, openConnections, type Holder } from '../node/sockets.js';
import { adminOf } from './read-settings.js';
import { formatTable } from './table.js';

export interface ShownConnection extends ConnectionStatus {
  readonly process: Holder | null;
}

export async function readConnections(args: Arguments): Promise<ShownConnection[]> {
  const connections = await readAdminJson<ConnectionStatus[]>(await adminOf(args), '/connections');
  // Without them, only the processes are missing.
  const open = await openConnections().catch(() => []);
  const sockets = new Map(
    open.map(({ local, remote, socket }) => [
      `${formatAddress(local)} ${formatAddress(remote)}`,
      socket,
    ]),
  );
  const socketOf = ({ client, listener }: ConnectionStatus): string =>
    sockets.get(`${client} ${listener}`) ?? '';
  const holders = await holdersOf(new Set(connections.map(socketOf).filter(Boolean)));
  return connections.map((one) => ({ ...one, process: holders.get(socketOf(one)) ?? null }));
}

export function formatConnections(connections: readonly ShownConnection[]): string {
  if (connections.length === 0) return 'no connection is open';
  const processOf = ({ own, process }: ShownConnection): string =>
    own ? "apilb's discovery" : process ? `${process.name} (${process.pid})` : '-';
  return formatTable([
    [
      'CLIENT',
      'NAME',
      'PROCESS',
      'BACKEND',
      'PROTOCOL',
      'AGE',
      'IDLE',
      'SENT',
      'RECEIVED',
      'WAITING',
    ],
    ...connections.map((one) => [
      ...[
        one.client,
        one.clientName ?? '-',
        processOf(one),
        one.backend ?? '-',
        one.protocol ?? '-',
      ],
      ...[formatRoughly(one.ageMs), formatRoughly(one.idleMs), `${one.sent}`, `${one.received}`],
      one.waitingMs === null ? '-' : formatRoughly(one.waitingMs),
    ]),
  ]);
}
