/** Reads a kubeconfig's current context. What client-go accepts is accepted, if need be with a loss. */
import { createPrivateKey, X509Certificate, type KeyObject } from 'node:crypto';
import { existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { formatAddress, parseAddress } from '../../values/address.js';
import { DEFAULT_SERVER_NAME, type ApiCredentials } from '../../values/credentials.js';
import { InputError, messageOf } from '../../values/errors.js';
import { certificateBlocks, tidyPem } from '../../values/pem.js';
import { decodeText, quote } from '../../values/text.js';
import { parseYaml } from '../../values/yaml.js';
import { at, listAt, textAt } from './json.js';

const MAX_TOKEN_LENGTH = 16 * 1024;
const OTHER_LOGINS = ['exec', 'auth-provider', 'username'];
const PRIVATE_KEY = /-----BEGIN ((?:RSA |EC )?PRIVATE KEY)-----[^-]+-----END \1-----/;
// Where Debian, Red Hat, SUSE and Alpine keep the roots that Go trusts.
const SYSTEM_ROOTS = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
];
const WITHOUT_LOGIN = 'probes are anonymous, and --discover and the policy are stale';

export interface KubeconfigCredentials extends ApiCredentials {
  /** An `https://` URL that `parseAddress` accepts. */
  readonly server: string;
  /** Whether it sets `tls-server-name`, which a kubelet then verifies in place of `server`. */
  readonly setsServerName: boolean;
  /** Whether `ca` is the machine's roots, which say nothing of the cluster. */
  readonly usesSystemRoots: boolean;
  /** When the client certificate expires, on the wall clock. */
  readonly expiresAt?: number;
  /** For `as`, `as-uid` and `as-groups`. */
  readonly impersonation: Readonly<Record<string, string | string[]>>;
  /** Why apilb cannot use its login, if it has one that it cannot. */
  readonly whyNoLogin: string | undefined;
  /** What apilb cannot do with this kubeconfig, each with its fix. */
  readonly limitations: readonly string[];
}

type Refuse = (why: string) => never;

/** `read` gives a file's text, or throws an InputError. */
export function readCurrentContext(
  path: string,
  read: (path: string) => string,
): KubeconfigCredentials {
  const refuse: Refuse = (why) => {
    throw new InputError(`kubeconfig ${path}: ${why}`);
  };
  const readBeside = (name: string): string => {
    // Such a "path" is a secret under the wrong key, and must not reach an error message.
    if (/^(LS0tLS1|eyJ)|-----|\n/.test(name)) refuse('a key that takes a path holds data instead');
    return read(resolve(dirname(path), name));
  };
  const pem = (section: unknown, key: string): string | undefined => {
    const data = textAt(section, `${key}-data`);
    if (data?.includes('-----BEGIN')) return data;
    if (data !== undefined) return decodeText(Buffer.from(data, 'base64'));
    const name = textAt(section, key);
    return name === undefined ? undefined : readBeside(name);
  };

  const { cluster, user } = currentContext(
    parseYaml(read(path), path, { lastKeyWins: true }),
    refuse,
  );
  const url = serverUrl(textAt(cluster, 'server'), refuse);
  const address = addressOf(url, refuse);
  const ownCa = pem(cluster, 'certificate-authority');
  const isUnverified = url.protocol === 'http:' || at(cluster, 'insecure-skip-tls-verify') === true;
  const usesSystemRoots = ownCa === undefined && !isUnverified;
  const ca =
    ownCa === undefined ? undefined : certificatesIn(ownCa, 'certificate-authority', refuse);
  const login = {
    ...clientPair(pem(user, 'client-certificate'), pem(user, 'client-key'), refuse),
    token: tokenOf(user, readBeside, refuse),
  };
  const other = login.cert || login.token ? undefined : OTHER_LOGINS.find((key) => at(user, key));
  const whyNoLogin =
    other && `apilb does not support "${other}"; give the user a client certificate or a token`;
  const limitations = [
    whyNoLogin && `${WITHOUT_LOGIN}: ${whyNoLogin}`,
    isUnverified &&
      !ca &&
      `${WITHOUT_LOGIN}: it has no certificate-authority to verify servers by; add one`,
    textAt(cluster, 'proxy-url') &&
      'proxy-url is ignored, so the backends must be reachable directly',
    url.pathname !== '/' &&
      'the path in its server is ignored, so the backends must be the API servers themselves',
  ].flatMap((text) => (text ? `kubeconfig ${path}: ${text}` : []));
  const serverName = textAt(cluster, 'tls-server-name');
  return {
    server: `https://${formatAddress(address)}`,
    serverName: serverName ?? address.host,
    // Where `server` is apilb's own address, only the kubelet needs the certificate to name that.
    otherName: serverName === undefined ? DEFAULT_SERVER_NAME : undefined,
    setsServerName: serverName !== undefined,
    ca: usesSystemRoots ? systemRoots(read) : ca,
    usesSystemRoots,
    ...login,
    impersonation: impersonationOf(user),
    whyNoLogin,
    limitations,
  };
}

/** Exported for the script that copies a kubelet's credentials. */
export function currentContext(
  config: unknown,
  refuse: Refuse,
): { cluster: unknown; user: unknown } {
  const find = (kind: string, name: string | undefined): unknown =>
    listAt(config, `${kind}s`).findLast((entry) => (nameAt(entry, 'name') ?? '') === (name ?? ''));
  const named = (kind: string, name: string | undefined): unknown =>
    at(find(kind, name) ?? refuse(`it has no ${kind} named ${quote(name ?? '')}`), kind);
  const contexts = listAt(config, 'contexts');
  if (contexts.length === 0) refuse('it has no contexts; is it a kubeconfig?');
  const context = named(
    'context',
    nameAt(config, 'current-context') ??
      (contexts.length === 1
        ? nameAt(contexts[0], 'name')
        : refuse('it has no current-context; choose one with kubectl config use-context')),
  );
  // To client-go, a user that is not there is nobody.
  const user = at(find('user', nameAt(context, 'user')), 'user');
  return { cluster: named('cluster', nameAt(context, 'cluster')), user };
}

/** YAML reads a name such as 2024 as a number. */
function nameAt(value: unknown, key: string): string | undefined {
  const name = at(value, key);
  return typeof name === 'number' ? String(name) : textAt(value, key);
}

function serverUrl(server: string | undefined, refuse: Refuse): URL {
  if (server === undefined) refuse('its cluster has no server');
  const url = URL.parse(server.includes('://') ? server : `https://${server}`);
  // It is not quoted, since it may hold a password.
  return url && /^https?:$/.test(url.protocol)
    ? url
    : refuse('its server is no URL; write https://host:port');
}

function addressOf(url: URL, refuse: Refuse): ReturnType<typeof parseAddress> {
  try {
    return parseAddress(url.host, url.protocol === 'http:' ? 80 : 443);
  } catch (error) {
    return refuse(`server ${messageOf(error)}`);
  }
}

function systemRoots(read: (path: string) => string): string | undefined {
  const path = [process.env.SSL_CERT_FILE ?? '', ...SYSTEM_ROOTS].find((one) => existsSync(one));
  return path && (certificateBlocks(read(path)).join('\n') || undefined);
}

/** As in Go, a damaged certificate is passed over if another is whole. */
function certificatesIn(text: string, key: string, refuse: Refuse): string {
  const blocks = certificateBlocks(text);
  if (blocks.length === 0) refuse(`${key} holds no PEM certificate`);
  const whole = blocks.map((block) => {
    try {
      return new X509Certificate(block).toString();
    } catch {
      return '';
    }
  });
  return whole.join('') || refuse(`${key} holds a damaged certificate`);
}

function clientPair(
  certText: string | undefined,
  keyText: string | undefined,
  refuse: Refuse,
): Pick<KubeconfigCredentials, 'cert' | 'key' | 'expiresAt'> {
  if (certText === undefined) return {};
  const cert = certificatesIn(certText, 'client-certificate', refuse);
  const key =
    PRIVATE_KEY.exec(tidyPem(keyText ?? certText))?.[0] ??
    refuse('client-key must give a PEM private key that has no passphrase');
  let parsed: KeyObject;
  try {
    parsed = createPrivateKey(key);
  } catch {
    refuse('client-key holds a damaged key');
  }
  const certificate = new X509Certificate(cert);
  if (!certificate.checkPrivateKey(parsed)) {
    refuse('client-key does not match client-certificate; give the key that it was issued for');
  }
  return { cert, key, expiresAt: Date.parse(certificate.validTo) };
}

/** The file wins, and `token` stands in while it cannot be read. */
function tokenOf(
  user: unknown,
  read: (name: string) => string,
  refuse: Refuse,
): string | undefined {
  const file = textAt(user, 'tokenFile');
  let token = textAt(user, 'token');
  try {
    if (file !== undefined) token = read(file);
  } catch (error) {
    if (token === undefined) throw error;
  }
  token = token?.trim();
  if (token === undefined || (token.length <= MAX_TOKEN_LENGTH && /^[ -~]+$/.test(token)))
    return token;
  return refuse(`the token must be one line of 1 to ${MAX_TOKEN_LENGTH} ASCII characters`);
}

function impersonationOf(user: unknown): KubeconfigCredentials['impersonation'] {
  const [name, uid] = [textAt(user, 'as'), textAt(user, 'as-uid')];
  const groups = listAt(user, 'as-groups').map(String);
  return {
    ...(name && { 'impersonate-user': name }),
    ...(uid && { 'impersonate-uid': uid }),
    ...(groups.length > 0 && { 'impersonate-group': groups }),
  };
}
