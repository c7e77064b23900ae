/** One command, with a balancer of its own that its kubeconfig names as a proxy. */
import type { Settings } from '../config/schema.js';
import {
  readContext,
  serverUrl,
  type KubeconfigCredentials,
} from '../credentials/kubeconfig-context.js';
import { readTextFile } from '../io/text-file.js';
import { parseAddress } from '../values/address.js';
import { InputError, messageOf, OperationError } from '../values/errors.js';
import { textAt } from '../values/json.js';
import type { Log } from '../values/log.js';
import { readCommandLine, type CommandLine } from './command-line.js';
import { Command, type Ending } from './command.js';
import type { Detour } from './copy.js';
import { proxyFor } from './environment-proxy.js';
import { startLocalProxy } from './local-proxy.js';
import { OwnBalancer } from './own-balancer.js';
import { PrivateFiles } from './private-files.js';
import { choose, readUserFiles, type Chosen, type UserFile } from './user-kubeconfig.js';

/** A connection that works is never moved, and two commands may run at once. */
export const EXEC_DEFAULTS = {
  listen: '127.0.0.1:0',
  admin: 'off',
  balance: 'spread',
  returnAfter: 'off',
  drainTimeout: '168h',
  logLevel: 'silent',
};

interface Balanced {
  readonly balancer: OwnBalancer;
  readonly detour: Detour;
}

export interface ExecRequest {
  /** The command and its arguments. */
  readonly words: readonly string[];
  readonly settings: Settings;
  /** What the command inherits beside its standard streams. See inherited.ts. */
  readonly descriptors: readonly number[];
  readonly log: Log;
  /** Tells the user, apart from the command's output. */
  readonly say: (notice: string) => void;
}

/** Runs the command, and gives how it ended. The caller must then end the process. */
export async function runCommand(request: ExecRequest): Promise<Ending> {
  const { words, settings, descriptors, say } = request;
  const asked = readCommandLine(words, process.env);
  // A pipe may take any time, and until `Command` catches signals, Ctrl-C ends the wait.
  const files = await readUserFiles(settings.kubeconfig);
  if (settings.context !== undefined) {
    // It throws where the command would use some other context.
    choose(files, settings.context);
    if (asked.namesKubeconfig)
      throw new InputError(
        "--context cannot apply to the command's --kubeconfig; give both to apilb",
      );
  }
  const command = new Command(words, descriptors, say);
  const copies = new PrivateFiles();
  // A balancer may be running by then, and would keep the process from ending.
  return run(command, asked, files, copies, request)
    .finally(() => copies.close())
    .catch((error: unknown) => {
      if (!(error instanceof OperationError)) throw error;
      say(error.message);
      return 1;
    });
}

async function run(
  command: Command,
  asked: CommandLine,
  files: readonly UserFile[],
  copies: PrivateFiles,
  request: ExecRequest,
): Promise<Ending> {
  const { settings, say } = request;
  const runWith = async (detour?: Detour): Promise<Ending> =>
    command.run((await copies.kubeconfig(files, settings.context, detour)) ?? settings.kubeconfig);
  if (asked.isKubectlConfig) return runWith();
  const balanced = asked.whyDirect ?? (await balance(asked, files, copies, request));
  if (typeof balanced === 'string') {
    say(`running the command without failover: ${balanced}`);
    return runWith();
  }
  const ending = await runWith(balanced.detour);
  await balanced.balancer.finish(typeof ending === 'number');
  return ending;
}

/** Starts the balancer, or says why the command is better off without. */
async function balance(
  asked: CommandLine,
  files: readonly UserFile[],
  copies: PrivateFiles,
  { settings, log, say }: ExecRequest,
): Promise<Balanced | string> {
  const target = await readTarget(asked, files, copies, settings).catch(messageOf);
  if (typeof target === 'string') return target;
  const { cluster, url, kubeconfig, credentials } = target;
  if (textAt(cluster, 'proxy-url')) return 'the cluster has a proxy-url';
  if (url.protocol === 'http:') return 'the server does not use TLS';
  if (proxyFor('https', parseAddress(credentials.server, 0), process.env))
    return 'HTTPS_PROXY applies to the server';
  const balancer = await OwnBalancer.start(
    { ...settings, kubeconfig, context: undefined },
    credentials,
    // Behind a path is a proxy that serves many clusters, and the list would be of another's servers.
    url.pathname === '/',
    { log, say },
  );
  const proxy = await startLocalProxy(balancer.own, balancer.listener);
  if (!(await balancer.becomesReady())) return 'no API server is ready';
  const name = await balancer.commonName();
  const added = { 'proxy-url': proxy, ...(name && { 'tls-server-name': name }) };
  return { balancer, detour: { cluster, added } };
}

interface Target extends Pick<Chosen, 'cluster'> {
  readonly url: URL;
  /** The balancer's own file, with nothing but this cluster and its login. */
  readonly kubeconfig: string;
  readonly credentials: KubeconfigCredentials;
}

async function readTarget(
  asked: CommandLine,
  files: readonly UserFile[],
  copies: PrivateFiles,
  settings: Settings,
): Promise<Target> {
  const { context, cluster, user } = choose(files, settings.context, asked);
  const alone = {
    contexts: [{ name: 'one', context: { cluster: 'one', user: 'one' } }],
    clusters: [{ name: 'one', cluster }],
    users: [{ name: 'one', user }],
  };
  const kubeconfig = await copies.write('for-apilb', JSON.stringify(alone));
  const refuse = (why: string): never => {
    throw new InputError(why.replace(kubeconfig, `context ${context}`));
  };
  const credentials = await readContext(kubeconfig, {}, readTextFile).catch((error: unknown) =>
    refuse(messageOf(error)),
  );
  return { cluster, url: serverUrl(textAt(cluster, 'server'), refuse), kubeconfig, credentials };
}
