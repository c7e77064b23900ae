import type { FenceStatus, Status } from '../admin/subject.js';
import type { Arguments } from '../config/flags.js';
import { NOT_APILB, readAdminJson } from '../node/admin-client.js';
import type { Ending } from '../pool/types.js';
import { formatRoughly } from '../values/duration.js';
import { OperationError } from '../values/errors.js';
import { describeFence } from '../values/fence-events.js';
import { printable, printableJson } from '../values/text.js';
import { formatConnections, readConnections } from './connections.js';
import { adminOf } from './read-settings.js';
import { formatTable } from './table.js';

export async function status(args: Arguments): Promise<number> {
  const current = await readAdminJson<Status>(await adminOf(args), '/status');
  const connections = args.isOn('--connections') ? await readConnections(args) : undefined;
  let tables: string[];
  try {
    tables = [
      formatStatus(current, Date.now()),
      ...(connections ? [formatConnections(connections)] : []),
    ];
  } catch {
    throw new OperationError(NOT_APILB);
  }
  const json = JSON.stringify({ ...current, connections }, null, 2).replace(
    /[^\n]+/g,
    printableJson,
  );
  console.log(args.isOn('--json') ? json : tables.join('\n\n'));
  return current.ready ? 0 : 1;
}

export function formatStatus(current: Status, now: number): string {
  const age = (since: string): string =>
    formatRoughly(1000 * Math.max(1, Math.round((now - Date.parse(since)) / 1000)));
  const prefers = current.backends.some(({ preference }) => preference);
  const { home, heartbeatAgeMs, policyRevision, lastEnding, limitations } = current;
  // An apilb that has not been restarted since its upgrade may send none.
  const {
    leftOut = [],
    gone = [],
    cuts = true,
    lastWouldCut,
    heartbeatLateMs,
    fence,
  } = current as Partial<Status>;
  const late =
    heartbeatLateMs && heartbeatLateMs >= 1000
      ? `, and the next is ${formatRoughly(heartbeatLateMs)} late`
      : '';
  const notes = [
    ...(fence ? fenceNotes(fence, age) : []),
    ...(home ? [`home: ${home}`] : []),
    ...(heartbeatAgeMs ? [`last heartbeat seen: ${formatRoughly(heartbeatAgeMs)} old${late}`] : []),
    ...(policyRevision ? [`policy revision: ${policyRevision}`] : []),
    ...(lastEnding ? [`last ${lastEnding.kind}: ${formatEnding(lastEnding, age)}`] : []),
    ...(cuts ? [] : ['cuts are off: clients stay on a server that fails']),
    ...(lastWouldCut ? [`last cut held back: ${formatEnding(lastWouldCut, age)}`] : []),
    ...leftOut.map(({ address, reason }) => `left out: ${address}, since ${reason}`),
    ...gone.map(({ address, state }) => `gone, says the policy: ${address} (${state})`),
    ...limitations.map((limitation) => `limitation: ${limitation}`),
  ];
  const serving = limitations.length > 0 ? 'serving, with the limitations below' : 'serving';
  const verdict = current.ready ? serving : 'NO USABLE BACKEND';
  return [
    printable(`apilb ${current.version} on ${current.listeners.join(', ')}: ${verdict}`),
    formatTable([
      [
        'BACKEND',
        'NAME',
        'MEMBERSHIP',
        'HEALTH',
        'FOR',
        'CONNECTIONS',
        'CLIENTS',
        ...(fence ? ['PODS'] : []),
        ...(prefers ? ['PREFERENCE'] : []),
        'REASON',
      ],
      ...current.backends.map((b) => [
        ...[b.address, b.name ?? '-', b.membership, b.health],
        ...[age(b.since), String(b.connections), String(b.clients)],
        ...(fence ? [String(b.pods ?? '?')] : []),
        ...(prefers ? [b.preference ?? '-'] : []),
        b.reason,
      ]),
    ]),
    formatTable([
      ['SOURCE', 'STATE', 'FOR', 'ERROR'],
      ...current.sources.map(({ name, state, since, error }) => [
        name,
        state,
        age(since),
        error ?? '-',
      ]),
    ]),
    notes.map((note) => printable(note)).join('\n'),
  ]
    .join('\n\n')
    .trimEnd();
}

/** A fence that does not work is among the limitations. */
function fenceNotes(fence: FenceStatus, age: (since: string) => string): string[] {
  const { state, reason, servers, lastEnding } = fence;
  return [
    ...(state === 'running' ? [describeFence({ type: 'fence', state, reason })] : []),
    ...servers.flatMap(({ address, fenced }) =>
      fenced ? describeFence({ type: 'fenced', address, reason: fenced }) : [],
    ),
    ...(lastEnding
      ? [`${age(lastEnding.time)} ago, ${describeFence({ type: 'pods', ...lastEnding })}`]
      : []),
  ];
}

function formatEnding(ending: Ending, age: (since: string) => string): string {
  const { time, reason, client, clientName, from, to } = ending;
  const route = [clientName, client, `from ${from}`, to && `to ${to}`].filter(Boolean).join(' ');
  return `${age(time)} ago, ${route} (${reason})`;
}
