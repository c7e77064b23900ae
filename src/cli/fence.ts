import type { Arguments } from '../config/flags.js';
import { localAddress, path } from '../config/kinds.js';
import { runFence } from '../fence/fence.js';
import { NAMESPACES_DIRECTORY } from '../fence/sockets/namespaces.js';
import { reachableAt } from '../host/own-address.js';
import { collectGarbage, keepHeapSmall } from '../host/small-heap.js';
import { SystemdNotifier } from '../host/systemd.js';
import { ADMIN_IS_OFF } from '../io/admin-get.js';
import { formatAddress, isLoopback, type Address } from '../values/address.js';
import { InputError } from '../values/errors.js';
import { FENCE_REPORT_FILE } from '../values/fence-report.js';
import { valueOf } from './flag-values.js';
import { createLogger } from './logger.js';
import { adminOf } from './read-settings.js';

const SERVICE_PORT = 443;

export async function fence(args: Arguments): Promise<number> {
  const service = serviceOf(args);
  const namespaces = valueOf(args, '--namespaces', path('directory')) ?? NAMESPACES_DIRECTORY;
  if (args.isOn('--prove')) return prove(service, namespaces);
  const reportFile = valueOf(args, '--report', path('file')) ?? FENCE_REPORT_FILE;
  const admin = await adminOf(args);
  if (!admin) throw new InputError(ADMIN_IS_OFF);

  const stopped = new AbortController();
  for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP']) process.on(signal, () => stopped.abort());
  const log = createLogger('info', () => undefined);
  const systemd = new SystemdNotifier(process.env, log);
  const onStarted = (): void => {
    systemd.ready(`following ${formatAddress(service)}`);
    void keepHeapSmall(() => 0);
  };
  await runFence(
    {
      service,
      admin: reachableAt(admin),
      reportFile,
      namespaces,
      log,
      onStarted,
      onFenced: collectGarbage,
    },
    stopped.signal,
  );
  return 0;
}

async function prove(service: Address, namespaces: string): Promise<number> {
  const { proveFence } = await import('../fence/prove.js');
  const { way, from } = await proveFence(service, namespaces);
  const where =
    from === 'pod'
      ? "from the host's network and from a pod's"
      : "from the host's network; no pod here reaches the Service";
  console.log(`The fence works by ${way}: it ended its own connection ${where}.`);
  return 0;
}

function serviceOf(args: Arguments): Address {
  const service = valueOf(args, '--service', localAddress(SERVICE_PORT));
  const fix =
    "give the kubernetes Service's cluster IP, which kubectl get service kubernetes -n default shows";
  if (!service) throw new InputError(`--service is missing; ${fix}`);
  const { host, port } = service;
  if (port === 0 || isLoopback(host) || ['0.0.0.0', '::'].includes(host) || host.includes('%'))
    throw new InputError(`--service: ${formatAddress(service)} cannot be a Service; ${fix}`);
  return service;
}
