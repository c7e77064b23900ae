/**
 * Moving the kubelet onto apilb, and back. After every step the kubeconfig names a route that has
 * been proved, so a kill leaves the kubelet working, and the next run goes on from what it finds.
 */
import { formatAddress, type Address } from '../../values/address.js';
import { DEFAULT_SERVER_NAME } from '../../values/credentials.js';
import { InputError, messageOf, OperationError } from '../../values/errors.js';
import type { Changes } from './changes.js';
import { addressOf, verifiedName, type KubeletConfig, type Route } from './kubelet-config.js';
import type { Kubelet } from './kubelet.js';
import { findName, prove } from './proof.js';
import * as service from './service.js';
import { isActive } from './systemctl.js';

// A kubelet dials again at its next heartbeat at the latest.
const RECONNECT_MS = 10_000;

export interface Move {
  readonly configPath: string;
  readonly kubeconfig: KubeletConfig;
  readonly kubelet: Kubelet;
  /** For each wait: for apilb, and for the kubelet. */
  readonly timeoutMs: number;
  readonly changes: Changes;
}

export async function moveOntoApilb(move: Move): Promise<void> {
  const { kubeconfig, kubelet, changes } = move;
  const apilb = await service.listeningAddress();
  const isMoved = leadsTo(kubeconfig.route, apilb);
  if (!isMoved && !(await isActive(kubelet.unit))) {
    throw new OperationError(
      `${kubelet.unit} is not running; start it, or name the kubelet's unit with --kubelet-unit`,
    );
  }
  await startApilb(move, isMoved);
  if (changes.dryRun && changes.changed) {
    if (isMoved) return;
    changes.note(`would prove a request through ${formatAddress(apilb)}, as the kubelet`);
    changes.note(`would point ${kubeconfig.path} at it, keep a copy, and restart ${kubelet.unit}`);
    return;
  }
  const route = await proveApilb(move, apilb, isMoved);
  if (isMoved) return finishEarlierRun(move, apilb);
  await changes.make(
    `keep a copy in ${kubeconfig.copyPath}`,
    () => kubeconfig.keepCopy(),
    () => kubeconfig.removeCopy(),
  );
  await switchKubelet(move, route, kubeconfig.withRoute(route));
}

/** apilb keeps running, since kube-proxy or others may have come to use it. */
export async function moveBack(move: Move): Promise<void> {
  const { kubeconfig, kubelet, changes } = move;
  const apilb = await service.listeningAddress();
  const former = kubeconfig.former();
  if (leadsTo(kubeconfig.route, apilb)) {
    if (!former) {
      throw new OperationError(
        `${kubeconfig.copyPath} does not exist, so there is no earlier server to go back to; edit ${kubeconfig.path} yourself`,
      );
    }
    await proveRoute(move, former.route);
    await switchKubelet(move, former.route, former.bytes);
  } else if (former && (await kubelet.connectionsTo(apilb)).length > 0) {
    await proveRoute(move, kubeconfig.route);
    await switchKubelet(move, kubeconfig.route, kubeconfig.bytes);
  }
  if (!former) return;
  const nothing = (): void => undefined;
  await changes.make(`remove ${kubeconfig.copyPath}`, () => kubeconfig.removeCopy(), nothing);
}

function leadsTo(route: Route, apilb: Address): boolean {
  const { host, port } = addressOf(route);
  return port === apilb.port && (host === apilb.host || host === 'localhost');
}

async function proveRoute({ kubeconfig, changes }: Move, route: Route): Promise<void> {
  await prove(addressOf(route), verifiedName(route), kubeconfig.credentials);
  changes.note(`${route.server} takes the kubelet's credentials`);
}

async function startApilb(move: Move, isMoved: boolean): Promise<void> {
  const { configPath, kubeconfig, changes } = move;
  const settings = await service.settingsIn(configPath);
  if (!settings.admin) throw new InputError(`admin is off in ${configPath}; adopt needs it on`);
  if (service.usesCopy(settings)) await service.checkCopier(kubeconfig.path);
  if (!service.namesServers(settings)) {
    if (settings.fallback.length === 0) {
      const fix = `name an API server as fallback in ${configPath}`;
      if (isMoved) throw new InputError(`${kubeconfig.path} names only apilb itself; ${fix}`);
      await proveRoute(move, kubeconfig.route);
    }
    await service.configure(configPath, addressOf(kubeconfig.route), changes);
  }
  await service.startUnits(service.usesCopy(settings), changes);
}

/** Finds a route through apilb that works whichever server apilb picks. */
async function proveApilb(move: Move, apilb: Address, isMoved: boolean): Promise<Route> {
  const { kubeconfig, changes, timeoutMs } = move;
  const servers = await changes.retry(timeoutMs, () => service.members(move.configPath));
  const present = verifiedName(kubeconfig.route);
  // The present name is last, since it may be one server's own, which a later server would lack.
  const names = isMoved ? [present] : [apilb.host, 'kubernetes', DEFAULT_SERVER_NAME, present];
  const { name, passedOver } = await findName(servers, [...new Set(names)], kubeconfig.credentials);
  for (const why of passedOver) changes.note(`not checked: ${why}`);
  const checked = `${servers.length - passedOver.length} of ${servers.length}`;
  changes.note(`${checked} API servers have the name ${name}`);
  const server = `https://${formatAddress(apilb)}`;
  const route = { server, tlsServerName: name === apilb.host ? undefined : name };
  await changes.retry(timeoutMs, () => proveRoute(move, route));
  return route;
}

async function switchKubelet(move: Move, route: Route, bytes: Buffer): Promise<void> {
  const { kubeconfig, kubelet, changes } = move;
  let restarted = false;
  await changes.make(
    `point ${kubeconfig.path} at ${route.server}, and restart ${kubelet.unit}`,
    async () => {
      await kubeconfig.write(bytes);
      restarted = true;
      await kubelet.restart();
      await awaitKubelet(move, addressOf(route));
    },
    async () => {
      await kubeconfig.write(kubeconfig.bytes);
      if (restarted) await kubelet.restart();
    },
  );
}

async function awaitKubelet({ kubelet, timeoutMs, changes }: Move, at: Address): Promise<void> {
  await kubelet.arrivesAt(at, timeoutMs, changes);
  changes.note(`the kubelet is connected to ${formatAddress(at)}`);
}

/** A run that was killed may have edited the file and not restarted the kubelet. */
async function finishEarlierRun(move: Move, apilb: Address): Promise<void> {
  const { kubeconfig, timeoutMs } = move;
  try {
    return await awaitKubelet({ ...move, timeoutMs: Math.min(timeoutMs, RECONNECT_MS) }, apilb);
  } catch {
    // It is restarted below.
  }
  try {
    await switchKubelet(move, kubeconfig.route, kubeconfig.bytes);
  } catch (error) {
    const way = kubeconfig.former() ? '; apilb adopt --undo goes back to its earlier server' : '';
    throw new OperationError(`${messageOf(error)}${way}`);
  }
}
