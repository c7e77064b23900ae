import type { Status } from '../admin/subject.js';
import type { Arguments } from '../config/flags.js';
import type { BackendStatus, Ending } from '../pool/types.js';
import { formatDuration } from '../values/duration.js';
import { OperationError } from '../values/errors.js';
import { printable } from '../values/text.js';
import { askAdmin } from './admin-client.js';
import { readAnswer } from './read-answer.js';
import { formatTable } from './table.js';

type Optional<T, Keys extends keyof T> = Omit<T, Keys> & Partial<Pick<T, Keys>>;
/** After an upgrade the running process may still be of version 0.1.0, which has fewer fields. */
type AnyStatus = Optional<
  Omit<Status, 'backends'>,
  'home' | 'policyRevision' | 'lastEnding' | 'limitations'
> & {
  readonly backends: readonly Optional<BackendStatus, 'clients' | 'preference'>[];
};

export async function status(args: Arguments): Promise<number> {
  const response = await askAdmin(args, '/status');
  let current: AnyStatus;
  let table: string;
  try {
    current = JSON.parse(await readAnswer(response)) as AnyStatus;
    table = formatStatus(current, Date.now());
  } catch {
    throw new OperationError("the answer broke off, or is not apilb's status; check --admin");
  }
  console.log(args.isOn('--json') ? JSON.stringify(current, null, 2) : table);
  return current.ready ? 0 : 1;
}

function formatStatus(current: AnyStatus, now: number): string {
  const age = (since: string): string => {
    const seconds = Math.max(1, Math.round((now - Date.parse(since)) / 1000));
    return formatDuration(1000 * (seconds < 3600 ? seconds : seconds - (seconds % 60)));
  };
  const prefers = current.backends.some(({ preference }) => preference);
  const { home, policyRevision, lastEnding, limitations = [] } = current;
  const notes = [
    ...(home ? [`home: ${home}`] : []),
    ...(policyRevision ? [`policy revision: ${policyRevision}`] : []),
    ...(lastEnding ? [formatEnding(lastEnding, age(lastEnding.time))] : []),
    ...limitations.map((limitation) => `limitation: ${limitation}`),
  ];
  const verdict = current.ready ? 'serving' : 'NO USABLE BACKEND';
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
        ...(prefers ? ['PREFERENCE'] : []),
        'REASON',
      ],
      ...current.backends.map((b) => [
        ...[b.address, b.name ?? '-', b.membership, b.health],
        ...[age(b.since), String(b.connections), String(b.clients ?? '-')],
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

function formatEnding({ kind, reason, client, from, to }: Ending, age: string): string {
  const route = [client, `from ${from}`, to && `to ${to}`].filter(Boolean).join(' ');
  return `last ${kind}: ${age} ago, ${route} (${reason})`;
}
