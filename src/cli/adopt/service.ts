/** apilb's own config and units on this node. */
import { existsSync, readFileSync, rmSync, statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { isMap, parseDocument } from 'yaml';
import { parseArguments, CONFIG_FLAG } from '../../config/flags.js';
import type { Settings } from '../../config/schema.js';
import { fileLayer, resolveSettings } from '../../config/settings.js';
import { reachableAt } from '../../host/own-address.js';
import type { BackendStatus, SourceStatus } from '../../pool/types.js';
import { formatAddress, parseAddress, type Address } from '../../values/address.js';
import { makeDirectory } from '../../values/directory.js';
import { InputError, OperationError } from '../../values/errors.js';
import { decodeText } from '../../values/text.js';
import { askAdmin } from '../admin-client.js';
import { readAnswer } from '../read-answer.js';
import type { Changes } from './changes.js';
import { replaceFile } from './replace-file.js';
import { isActive, propertyOf, systemctl } from './systemctl.js';

const COPIER = 'apilb-credentials.service';
const CREDENTIALS_COPY = '/run/apilb-credentials/kubeconfig';
const NOT_INSTALLED = "apilb's systemd units are not installed; install the apilb package";

/** The kubeconfig that apilb's units take to be the kubelet's. */
export async function copiedKubeconfig(): Promise<string> {
  const environment = await propertyOf(COPIER, 'Environment');
  const [, quoted, bare] =
    /"KUBELET_KUBECONFIG=([^"]+)|KUBELET_KUBECONFIG=(\S+)/.exec(environment) ?? [];
  const path = quoted ?? bare;
  if (path === undefined) throw new OperationError(NOT_INSTALLED);
  return path;
}

export async function listeningAddress(): Promise<Address> {
  const listen = await propertyOf('apilb.socket', 'Listen');
  const address = /^(\S+:\d+) \(Stream\)$/m.exec(listen)?.[1];
  if (address === undefined) throw new OperationError(NOT_INSTALLED);
  return reachableAt(parseAddress(address, 0));
}

/** What the service would read, which no variable of this shell reaches. */
export async function settingsIn(path: string): Promise<Settings> {
  return existsSync(path) ? resolveSettings(await fileLayer(path)) : resolveSettings();
}

export function namesServers({ curator, discover, dns, backend, backendsFile }: Settings): boolean {
  return [curator, discover, dns, backend].some((list) => list.length > 0) || !!backendsFile;
}

/** Whether apilb reads the copy of the kubelet's credentials, or will once it is configured. */
export function usesCopy(settings: Settings): boolean {
  const { kubeconfig = namesServers(settings) ? undefined : CREDENTIALS_COPY } = settings;
  return kubeconfig === CREDENTIALS_COPY;
}

export async function checkCopier(kubeconfigPath: string): Promise<void> {
  const copied = await copiedKubeconfig();
  if (resolve(kubeconfigPath) === copied) return;
  throw new InputError(
    `${COPIER} copies ${copied}; give it a drop-in with Environment=KUBELET_KUBECONFIG=${resolve(kubeconfigPath)}`,
  );
}

/** Adds what it takes to follow the cluster. The file's other settings and its comments stay. */
export async function configure(path: string, first: Address, changes: Changes): Promise<void> {
  const { kubeconfig, fallback } = await settingsIn(path);
  const before = existsSync(path) ? readFileSync(path) : undefined;
  const document = parseDocument(before ? decodeText(before) : '');
  if (!isMap(document.contents)) document.contents = null;
  if (kubeconfig === undefined) document.set('kubeconfig', CREDENTIALS_COPY);
  if (!before) document.set('balance', 'home');
  document.set('discover', 'endpoints');
  if (fallback.length === 0) document.set('fallback', formatAddress(first));
  const owner = before ? statSync(path) : { mode: 0o644, uid: -1, gid: -1 };
  await changes.make(
    `write ${path}, to discover the servers from the cluster's Endpoints`,
    async () => {
      await makeDirectory(dirname(path));
      await replaceFile(path, document.toString(), owner);
      if (await isActive('apilb.service')) await systemctl('reload', 'apilb.service');
    },
    async () => {
      if (!before) return rmSync(path, { force: true });
      if (readFileSync(path).equals(before)) return;
      await replaceFile(path, before, owner);
      if (await isActive('apilb.service')) await systemctl('reload', 'apilb.service');
    },
  );
}

/** They are enabled before the kubelet depends on them, so that it never boots without. */
export async function startUnits(withCopier: boolean, changes: Changes): Promise<void> {
  const units = [
    ...(withCopier ? ['apilb-credentials.path'] : []),
    'apilb.socket',
    'apilb.service',
  ];
  for (const unit of units) {
    if ((await propertyOf(unit, 'UnitFileState')) === 'enabled') continue;
    const [enable, disable] = [() => systemctl('enable', unit), () => systemctl('disable', unit)];
    await changes.make(`enable ${unit}`, enable, disable);
  }
  for (const unit of units) {
    if (await isActive(unit)) continue;
    const stop = async (): Promise<void> => {
      // A client may have started the service through the socket.
      await systemctl('stop', unit, ...(unit === 'apilb.socket' ? ['apilb.service'] : []));
      if (!unit.endsWith('.path')) return;
      // This removes the copy of the key, where systemd is 243 or later.
      await systemctl('clean', '--what=runtime', COPIER).catch(() => undefined);
    };
    await changes.make(`start ${unit}`, () => systemctl('start', unit), stop);
  }
}

/** The servers that the running apilb has found. Throws while it is still looking. */
export async function members(configPath: string): Promise<Address[]> {
  const answer = await askAdmin(parseArguments(['--config', configPath], [CONFIG_FLAG]), '/status');
  const { backends, sources } = JSON.parse(await readAnswer(answer)) as {
    backends: BackendStatus[];
    sources: SourceStatus[];
  };
  const found = backends.filter(({ membership }) => membership === 'member');
  if (found.length > 0) return found.map(({ address }) => parseAddress(address, 0));
  const why = sources.flatMap(({ name, error }) => (error === null ? [] : `${name}: ${error}`));
  throw new OperationError(
    `apilb has found no API server (${why.join('; ') || 'no source lists one'}); check ${configPath}`,
  );
}
