import type { Status } from '../admin/subject.js';
import type { Arguments } from '../config/flags.js';
import { formatDuration } from '../values/duration.js';
import { OperationError } from '../values/errors.js';
import { printable } from '../values/text.js';
import { askAdmin } from './admin-client.js';
import { readAnswer } from './read-answer.js';
import { formatTable } from './table.js';

export async function status(args: Arguments): Promise<number> {
  const response = await askAdmin(args, '/status');
  let current: Status;
  let table: string;
  try {
    current = JSON.parse(await readAnswer(response)) as Status;
    table = formatStatus(current, Date.now());
  } catch {
    throw new OperationError("the answer broke off, or is not apilb's status; check --admin");
  }
  console.log(args.isOn('--json') ? JSON.stringify(current, null, 2) : table);
  return current.ready ? 0 : 1;
}

function formatStatus(current: Status, now: number): string {
  const age = (since: string): string => {
    const seconds = Math.max(1, Math.round((now - Date.parse(since)) / 1000));
    return formatDuration(1000 * (seconds < 3600 ? seconds : seconds - (seconds % 60)));
  };
  const verdict = current.ready ? 'serving' : 'NO USABLE BACKEND';
  return [
    printable(`apilb ${current.version} on ${current.listeners.join(', ')}: ${verdict}`),
    formatTable([
      ['BACKEND', 'NAME', 'MEMBERSHIP', 'HEALTH', 'FOR', 'CONNECTIONS', 'REASON'],
      ...current.backends.map((b) => [
        ...[b.address, b.name ?? '-', b.membership, b.health],
        ...[age(b.since), String(b.connections), b.reason],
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
  ].join('\n\n');
}
