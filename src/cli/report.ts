/** One file to attach to a bug report. A part that cannot be had says why, and stops no other. */
import { writeFile } from 'node:fs/promises';
import { arch, hostname, release, uptime } from 'node:os';
import type { Status } from '../admin/subject.js';
import type { Arguments } from '../config/flags.js';
import { asWritten } from '../config/written.js';
import { VERSION } from '../io/version.js';
import { readAdminJson, readAdminText, withOneTimeout } from '../node/admin-client.js';
import { formatRoughly } from '../values/duration.js';
import { codeOf, messageOf, OperationError } from '../values/errors.js';
import { printable } from '../values/text.js';
import { checkAsAsked, findSettings } from './check.js';
import { Report } from '../check/report.js';
import { formatConnections, readConnections } from './connections.js';
import { asSentence, readHistory } from './history.js';
import { adminOf } from './read-settings.js';
import { formatStatus } from './status.js';

const MAX_LINE_LENGTH = 5000;

type Part = (args: Arguments, print: (text: string) => void) => Promise<void> | void;

/** `check` comes last, since it takes longest and the others show a moment. */
const PARTS: Readonly<Record<string, Part>> = {
  Versions: (_, print) => {
    print(
      `written at ${new Date().toISOString()} on ${hostname()}, which has been up for ${formatRoughly(uptime() * 1000)}`,
    );
    print(`apilb ${VERSION}, Node ${process.version}, Linux ${release()} ${arch()}`);
  },
  Status: async (args, print) => {
    const current = await readAdminJson<Status>(await adminOf(args), '/status');
    print(`process ${current.pid}, on the ${current.relay} relay`);
    print(formatStatus(current, Date.now()));
  },
  Connections: async (args, print) => print(formatConnections(await readConnections(args))),
  History: async (args, print) => {
    for (const event of await readHistory(args, print)) print(asSentence(event));
  },
  Settings: async (args, print) => {
    const settings = await adminOf(args)
      .then((admin) => readAdminJson<object>(admin, '/settings'))
      .catch(async () => {
        print('apilb does not answer, so these are what it would start with');
        return asWritten((await findSettings(args)).settings);
      });
    for (const [key, value] of Object.entries(settings)) print(`${key}: ${JSON.stringify(value)}`);
  },
  Metrics: async (args, print) => print(await readAdminText(await adminOf(args), '/metrics')),
  Check: (args, print) => {
    print(`tried afresh at ${new Date().toISOString()}, so it may differ from the status above`);
    return checkAsAsked(args, new Report(false, print));
  },
};

export async function report(args: Arguments): Promise<number> {
  const lines = ['# apilb report'];
  const print = (text: string): void => {
    for (const line of text.trimEnd().split('\n')) lines.push(printable(line, MAX_LINE_LENGTH));
  };
  await withOneTimeout(async () => {
    for (const [title, part] of Object.entries(PARTS)) {
      lines.push('', `## ${title}`, '');
      try {
        await part(args, print);
      } catch (error) {
        print(`missing: ${messageOf(error)}`);
      }
    }
  });
  const stamp = new Date().toISOString().replace(/[-:]|\.\d+/g, '');
  const given = args.flags.get('--output')?.at(-1);
  const path = given ?? `apilb-report-${stamp}.txt`;
  if (path === '-') console.log(lines.join('\n'));
  else await save(path, `${lines.join('\n')}\n`);
  return 0;
}

/** It replaces nothing, since it often runs as root in a directory that others can write. */
async function save(path: string, text: string): Promise<void> {
  try {
    await writeFile(path, text, { flag: 'wx', mode: 0o600 });
  } catch (error) {
    const why = codeOf(error) === 'EEXIST' ? 'it exists' : messageOf(error);
    throw new OperationError(`cannot write ${path}: ${why}; name another file with --output`);
  }
  console.log(
    `wrote ${printable(path)}. It has this cluster's addresses and names, and no key or token`,
  );
}
