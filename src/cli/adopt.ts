import { once } from 'node:events';
import { createHash } from 'node:crypto';
import { createServer, type Server } from 'node:net';
import type { Arguments } from '../config/flags.js';
import { parseDuration } from '../values/duration.js';
import { codeOf, InputError, messageOf, OperationError } from '../values/errors.js';
import { printable, printableJson } from '../values/text.js';
import { Changes } from './adopt/changes.js';
import { KubeletConfig } from './adopt/kubelet-config.js';
import { Kubelet } from './adopt/kubelet.js';
import { moveBack, moveOntoApilb } from './adopt/moves.js';
import { copiedKubeconfig } from './adopt/service.js';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

export async function adopt(args: Arguments): Promise<number> {
  const json = args.isOn('--json');
  const interrupted = new AbortController();
  const interrupt = (): void => interrupted.abort(new OperationError('interrupted'));
  const changes = new Changes(args.isOn('--dry-run'), interrupted.signal, (line) => {
    if (!json) console.log(printable(line));
  });
  const report = (error: string | null): void => {
    const { changed, dryRun, lines } = changes;
    const result = { ok: error === null, changed, dryRun, steps: lines, error };
    if (json) console.log(printableJson(JSON.stringify(result)));
  };

  let lock: Server | undefined;
  for (const signal of SIGNALS) process.on(signal, interrupt);
  try {
    const flag = (name: string): string | undefined => args.flags.get(name)?.at(-1);
    const timeoutMs = parseDuration(flag('--timeout') ?? '60s');
    const path = flag('--kubelet-kubeconfig') ?? (await copiedKubeconfig());
    lock = await lockFor(path);
    await (args.isOn('--undo') ? moveBack : moveOntoApilb)({
      configPath: flag('--config') ?? '/etc/apilb/config.yaml',
      kubeconfig: new KubeletConfig(path),
      kubelet: new Kubelet(flag('--kubelet-unit') ?? 'kubelet.service'),
      timeoutMs,
      changes,
    });
    if (!changes.changed) changes.note('nothing to change');
    report(null);
    return 0;
  } catch (error) {
    const message = `${messageOf(error)}. ${await changes.putBack()}`;
    report(message);
    throw error instanceof InputError ? new InputError(message) : new OperationError(message);
  } finally {
    lock?.close();
    for (const signal of SIGNALS) process.off(signal, interrupt);
  }
}

/** An abstract socket, which the kernel frees however this process ends. */
async function lockFor(path: string): Promise<Server> {
  const name = `\0apilb-adopt-${createHash('sha256').update(path).digest('hex')}`;
  const lock = createServer((socket) => socket.destroy()).listen(name);
  try {
    await once(lock, 'listening');
  } catch (error) {
    if (codeOf(error) !== 'EADDRINUSE') throw error;
    throw new OperationError('another apilb adopt is running; wait until it ends');
  }
  return lock;
}
