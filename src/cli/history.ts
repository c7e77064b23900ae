import type { Arguments } from '../config/flags.js';
import { eventsOf, readHistoryFiles } from '../host/history-reader.js';
import type { HistoryEvent } from '../host/history.js';
import { runProgram } from '../io/run-program.js';
import { InputError, messageOf, OperationError } from '../values/errors.js';
import { parseMoment } from '../values/moment.js';
import { printable, printableJson } from '../values/text.js';
import { NOT_APILB, readAdminText } from '../node/admin-client.js';
import { INSTALLED_STATE } from '../node/installation.js';
import { adminOf, readSetting } from './read-settings.js';

const MAX_SENTENCE_LENGTH = 4000;
const DATE_WITHIN_MS = 5000;

export async function history(args: Arguments): Promise<number> {
  const since = await sinceOf(args);
  const events = await readHistory(args, (note) => console.error(`apilb: ${printable(note)}`));
  const wanted = events.filter(({ time }) => Date.parse(time) >= since);
  const format = args.isOn('--json') ? asJson : asSentence;
  if (wanted.length > 0) console.log(wanted.map(format).join('\n'));
  else console.error(`apilb: the history has no event ${describeSince(since)}`);
  return 0;
}

async function sinceOf(args: Arguments): Promise<number> {
  const text = args.flags.get('--since')?.at(-1);
  if (text === undefined) return -Infinity;
  return parseMoment(text, { now: Date.now(), abbreviationAt }).catch((error: unknown) => {
    throw new InputError(`--since: ${messageOf(error)}`);
  });
}

/** Node does not know the abbreviations that journalctl prints, which are the C library's. */
function abbreviationAt(time: number): Promise<string | undefined> {
  return runProgram('date', ['-d', `@${Math.floor(time / 1000)}`, '+%Z'], DATE_WITHIN_MS).then(
    (name) => name.trim(),
    () => undefined,
  );
}

function describeSince(time: number): string {
  const date = new Date(time);
  return Number.isNaN(date.getTime()) ? 'in that time' : `since ${date.toISOString()}`;
}

export function asSentence({ time, message }: HistoryEvent): string {
  return printable(`${time} ${message}`, MAX_SENTENCE_LENGTH);
}

const asJson = (event: HistoryEvent): string => printableJson(JSON.stringify(event));

/** From the running balancer, or else from its files. */
export async function readHistory(
  args: Arguments,
  tell: (note: string) => void,
): Promise<HistoryEvent[]> {
  const { stateDir = INSTALLED_STATE } = await readSetting(args, '--state-dir');
  const wantsFiles = args.flags.has('--state-dir') && !args.flags.has('--admin');
  const admin = wantsFiles ? undefined : await adminOf(args);
  if (!admin) return eventsOf(await readHistoryFiles(stateDir, ''));
  try {
    const text = await readAdminText(admin, '/history');
    const events = eventsOf(text.split('\n'));
    if (text !== '' && events.length === 0) throw new OperationError(NOT_APILB);
    return events;
  } catch (error) {
    if (!(error instanceof OperationError)) throw error;
    // The installed service's files say nothing of the balancer at another address.
    if (args.flags.has('--admin') && !args.flags.has('--state-dir')) throw error;
    const lines = await readHistoryFiles(stateDir, `${error.message} Also `);
    tell(`apilb does not answer, so this is from the files in ${stateDir}`);
    return eventsOf(lines);
  }
}
