import { adoptNode, type Order } from '../adopt/adopt.js';
import { Changes } from '../adopt/changes.js';
import type { WayBack } from '../adopt/move-back.js';
import { MAX_LINE_LENGTH } from '../check/report.js';
import type { Arguments } from '../config/flags.js';
import { flagOf } from '../config/schema.js';
import type { Request } from '../node/wanted.js';
import { parseAddress } from '../values/address.js';
import { InputError, messageOf, OperationError } from '../values/errors.js';
import { printable, printableJson } from '../values/text.js';
import { requestOf } from './adopt-request.js';
import { timeoutOf } from './flag-values.js';

const DEFAULT_TIMEOUT_MS = 60_000;
const APISERVER_PORT = 6443;
const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

export async function adopt(args: Arguments): Promise<number> {
  const json = args.isOn('--json');
  const interrupted = new AbortController();
  const interrupt = (): void => interrupted.abort(new OperationError('interrupted'));
  const changes = new Changes(args.isOn('--dry-run'), interrupted.signal, (line) => {
    if (!json) console.log(printable(line, MAX_LINE_LENGTH));
  });
  const report = (error: string | null): void => {
    const { changed, dryRun, lines } = changes;
    const result = { ok: error === null, changed, dryRun, steps: lines, error };
    if (json) console.log(printableJson(JSON.stringify(result)));
  };

  for (const signal of SIGNALS) process.on(signal, interrupt);
  try {
    await adoptNode(await changes.orPutBack(() => orderOf(args)), changes);
    report(null);
    return 0;
  } catch (error) {
    report(messageOf(error));
    throw error;
  } finally {
    for (const signal of SIGNALS) process.off(signal, interrupt);
  }
}

function orderOf(args: Arguments): Order {
  const flag = (name: string): string | undefined => args.flags.get(name)?.at(-1);
  const timeoutMs = timeoutOf(args, 'adopt', true) ?? DEFAULT_TIMEOUT_MS;
  const request = requestOf(args);
  return {
    configPath: flag('--config'),
    kubeconfigPath: flag('--kubelet-kubeconfig'),
    kubeletUnit: flag('--kubelet-unit'),
    timeoutMs,
    request,
    wayBack: wayBackOf(args, request),
    isForPods: args.isOn('--pods'),
    isBeforeJoin: args.isOn('--before-join'),
  };
}

/** Undefined without `--undo`. */
function wayBackOf(args: Arguments, { set, unset }: Request): WayBack | undefined {
  const server = args.flags.get('--server')?.at(-1);
  const stray = ['--server', '--force', '--for-removal'].find((flag) => args.flags.has(flag));
  if (stray && args.isOn('--pods'))
    throw new InputError(`${stray} is for the kubelet; leave it or --pods out`);
  const rival = ['--undo', '--pods'].find((flag) => args.isOn(flag));
  if (rival && args.isOn('--before-join'))
    throw new InputError(`${rival} is for a node that has joined; leave it or --before-join out`);
  if (args.isOn('--undo')) {
    const keys = [...set.keys()].filter((key) => key !== 'pods');
    const [setting] = [...keys.map(flagOf), ...unset.map(() => '--unset')];
    if (setting) throw new InputError(`--undo changes no setting; leave it or ${setting} out`);
    return {
      server: server === undefined ? undefined : parseAddress(server, APISERVER_PORT),
      isForced: args.isOn('--force'),
      isForRemoval: args.isOn('--for-removal'),
    };
  }
  if (stray) throw new InputError(`${stray} needs --undo; add it, or leave ${stray} out`);
  return undefined;
}
