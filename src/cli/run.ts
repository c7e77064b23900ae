import { ProcessTotals, type Status } from '../admin/subject.js';
import { WiredBalancer } from '../balancer/balancer.js';
import { checkConsistency } from '../config/consistency.js';
import type { Arguments } from '../config/flags.js';
import type { Settings } from '../config/schema.js';
import { unknownVariables } from '../config/settings.js';
import { keepHeapSmall } from '../host/small-heap.js';
import { inheritedSockets, SystemdNotifier } from '../host/systemd.js';
import { processCalls } from '../proxy/load-relay.js';
import { messageOf } from '../values/errors.js';
import { oncePerBurst } from '../values/once-per-burst.js';
import { createLogger } from './logger.js';
import { readSettings } from './read-settings.js';

// Neither a log reader nor a disk that has stopped may keep the process from ending.
const EXIT_WITHIN_MS = 2850;

export async function run(args: Arguments): Promise<number> {
  // Both are set first: a signal that came during the start would otherwise end the process.
  const stopAsked = new Promise<string>((resolve) => {
    process.on('SIGTERM', resolve).on('SIGINT', resolve);
  });
  let askedEarly = false as boolean;
  let reload = (): void => void (askedEarly = true);
  process.on('SIGHUP', () => reload());

  let settings: Settings;
  const read = async (): Promise<Settings> => {
    settings = await readSettings(args);
    checkConsistency(settings);
    return settings;
  };
  settings = await read();
  const totals = new ProcessTotals();
  const log = createLogger(settings.logLevel, () => totals.droppedLogLines++);
  for (const warning of unknownVariables(process.env)) log.warn({}, warning);
  const wiring = { log, totals, ownSources: [], inheritedSockets: inheritedSockets(process.env) };
  const balancer = await WiredBalancer.start(settings, wiring);

  const { trim, lockProgram, sendDatagram } = processCalls();
  // A unit's MemoryMin misses Node's pages, which count against whoever read them first. Waiting
  // for them on a node that is out of memory can take longer than the watchdog allows.
  if (process.env.NOTIFY_SOCKET && lockProgram?.()) {
    log.info({}, "Node's pages are not locked in memory; give the unit LimitMEMLOCK=512M");
  }
  await keepHeapSmall(
    () => balancer.pool.backends.reduce((sum, { connections }) => sum + connections.size, 0),
    trim,
  );

  const { version, pid, relay, listeners } = balancer.status();
  const { admin, metrics } = balancer.endpoints;
  log.info(
    { listeners, admin: admin.address, metrics: metrics.address, relay, version, pid },
    'listening',
  );
  const systemd = new SystemdNotifier(process.env, log, sendDatagram);
  systemd.ready(statusLine(balancer.status()));
  // Hundreds of members may join at once, and a status for each would hold up traffic.
  balancer.subscribe(oncePerBurst(() => systemd.status(statusLine(balancer.status()))));
  let isWaiting = false;
  reload = () => {
    // A reload that has not yet read the settings serves for this signal too.
    if (isWaiting) return;
    isWaiting = true;
    balancer
      .reload(() => ((isWaiting = false), read()))
      .then(
        () => {
          log.info({ listeners: balancer.status().listeners, admin: admin.address }, 'reloaded');
          log.level = settings.logLevel;
        },
        (error: unknown) =>
          log.error({ error: `${messageOf(error)}. The old settings stay` }, 'reload failed'),
      );
  };
  if (askedEarly) reload();

  log.info({ signal: await stopAsked }, 'stopping');
  reload = () => undefined;
  setTimeout(() => process.exit(0), EXIT_WITHIN_MS).unref();
  // Left to end by itself, Node first removes the signal handlers, and a late signal would kill it.
  process.once('beforeExit', () => process.exit(0));
  systemd.stopping();
  await balancer.stop();
  systemd.close();
  return 0;
}

function statusLine({ backends, sources }: Status): string {
  const members = backends.filter(({ membership }) => membership === 'member');
  const ready = members.filter(({ health }) => health === 'ready');
  const unsynced = sources.filter(({ state }) => state !== 'synced');
  return [
    `${ready.length} of ${members.length} members ready`,
    ...unsynced.map(({ name, state }) => `${name} ${state}`),
  ].join('; ');
}
