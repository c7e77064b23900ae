import { existsSync, readFileSync, rmSync, statSync } from 'node:fs';
import { isMap, parseDocument, type Document, type YAMLMap } from 'yaml';
import { at, listAt, textAt } from '../../discovery/kubernetes/json.js';
import { Kubeconfig } from '../../discovery/kubernetes/kubeconfig.js';
import { parseAddress, type Address } from '../../values/address.js';
import type { ApiCredentials } from '../../values/credentials.js';
import { InputError } from '../../values/errors.js';
import { decodeText } from '../../values/text.js';
import { replaceFile } from './replace-file.js';

/** The two keys of a kubeconfig that say where its client goes. */
export interface Route {
  readonly server: string;
  readonly tlsServerName: string | undefined;
}

export function addressOf({ server }: Route): Address {
  return parseAddress(server.includes('://') ? server : `https://${server}`, 0);
}

/** The name that the kubelet looks for in the server's certificate. */
export function verifiedName(route: Route): string {
  return route.tlsServerName ?? addressOf(route).host;
}

/** The kubelet's kubeconfig, and the copy of it that is kept while the kubelet is on apilb. */
export class KubeletConfig {
  readonly copyPath: string;
  readonly credentials: ApiCredentials;
  /** As this run found them. */
  readonly bytes: Buffer;
  readonly route: Route;

  constructor(readonly path: string) {
    this.copyPath = `${path}.before-apilb`;
    this.credentials = new Kubeconfig(path).read();
    this.bytes = readFileSync(path);
    this.route = routeIn(this.bytes, path);
    if (this.credentials.ca === undefined) {
      throw new InputError(`${path} has no certificate-authority to verify servers with; add one`);
    }
    if (clusterIn(documentOf(this.bytes), path).get('proxy-url')) {
      throw new InputError(`${path} has a proxy-url, and apilb dials servers directly; remove it`);
    }
  }

  withRoute(route: Route): Buffer {
    return withRoute(this.bytes, route, this.path);
  }

  /**
   * The file as it was before apilb. If more than its route has changed since, as when a
   * certificate in it is renewed, those changes stay.
   */
  former(): { bytes: Buffer; route: Route } | undefined {
    if (!existsSync(this.copyPath)) return undefined;
    const copy = readFileSync(this.copyPath);
    const route = routeIn(copy, this.copyPath);
    const untouched = withRoute(copy, this.route, this.copyPath).equals(this.bytes);
    return { route, bytes: untouched ? copy : this.withRoute(route) };
  }

  async write(bytes: Buffer): Promise<void> {
    if (readFileSync(this.path).equals(bytes)) return;
    await replaceFile(this.path, bytes, statSync(this.path));
  }

  keepCopy(): Promise<void> {
    return replaceFile(this.copyPath, this.bytes, statSync(this.path));
  }

  removeCopy(): void {
    rmSync(this.copyPath, { force: true });
  }
}

function documentOf(bytes: Buffer): Document {
  return parseDocument(decodeText(bytes), { logLevel: 'silent' });
}

function clusterIn(document: Document, path: string): YAMLMap {
  const config: unknown = document.errors.length === 0 ? document.toJS() : undefined;
  const contexts = listAt(config, 'contexts');
  const current = contexts.find((one) => at(one, 'name') === at(config, 'current-context'));
  const name = at(current ?? contexts[0], 'context', 'cluster');
  const index = listAt(config, 'clusters').findIndex((one) => at(one, 'name') === name);
  const cluster = document.getIn(['clusters', index, 'cluster']);
  if (isMap(cluster) && cluster.has('server')) return cluster;
  throw new InputError(
    `cannot find the server in ${path}; make it one YAML document, with no alias for its cluster`,
  );
}

function routeIn(bytes: Buffer, path: string): Route {
  const document = documentOf(bytes);
  const cluster: unknown = clusterIn(document, path).toJS(document);
  return {
    server: textAt(cluster, 'server') ?? '',
    tlsServerName: textAt(cluster, 'tls-server-name'),
  };
}

function withRoute(bytes: Buffer, { server, tlsServerName }: Route, path: string): Buffer {
  const document = documentOf(bytes);
  const cluster = clusterIn(document, path);
  cluster.set('server', server);
  if (tlsServerName === undefined) cluster.delete('tls-server-name');
  else cluster.set('tls-server-name', tlsServerName);
  // Lists are laid out as kubeadm writes them, and JSON stays JSON.
  const quoting = isMap(document.contents) && document.contents.flow ? 'QUOTE_DOUBLE' : 'PLAIN';
  const style = { indentSeq: false, defaultKeyType: quoting, defaultStringType: quoting } as const;
  return Buffer.from(document.toString({ lineWidth: 0, ...style }));
}
