import type { Settings } from '../config/schema.js';
import type { CredentialFiles } from '../discovery/curator/node-credentials.js';
import type { Kubeconfig } from '../discovery/kubernetes/kubeconfig.js';
import { DEFAULT_SERVER_NAME, withClusterCa, type ApiCredentials } from '../values/credentials.js';
import { InputError, messageOf } from '../values/errors.js';
import { certificateBlocks } from '../values/pem.js';
import { readTextFile, readTextFileAsync } from '../values/text-file.js';
import { MODULES } from './modules.js';

export function curatorFiles(settings: Settings): CredentialFiles | undefined {
  const { curatorCa: ca, curatorCert: cert, curatorKey: key } = settings;
  return settings.curator.length > 0 && ca && cert && key ? { ca, cert, key } : undefined;
}

/** The certificates, keys and tokens that the settings name, as the files hold them now. */
export class Credentials {
  /** What was wrong when they were loaded. A kubeconfig that does not exist yet is not. */
  readonly problems: string[] = [];
  kubeconfig: Kubeconfig | undefined;
  private lastGoodCa: string | undefined;
  private readingCa: Promise<void> | undefined;

  private constructor(private readonly settings: Settings) {}

  static async load(settings: Settings): Promise<Credentials> {
    const credentials = new Credentials(settings);
    for (const step of ['loadCurator', 'loadKubeconfig', 'loadApiserverCa'] as const) {
      await credentials[step]().catch((error: unknown) => {
        credentials.problems.push(messageOf(error));
      });
    }
    return credentials;
  }

  get limitations(): readonly string[] {
    return this.kubeconfig?.lastGood()?.limitations ?? [];
  }

  /** It never waits for the disk: a change in a file shows from the next call on. */
  readonly forProbes = (): ApiCredentials => {
    void this.kubeconfig?.refresh();
    const own = this.kubeconfig?.lastGood() ?? { serverName: DEFAULT_SERVER_NAME };
    return withClusterCa(own, this.apiserverCa());
  };

  /** While the file is damaged or being replaced, its last good content stands. */
  readonly apiserverCa = (): string | undefined => {
    const path = this.settings.apiserverCa;
    if (path === undefined) return undefined;
    this.readingCa ??= readTextFileAsync(path)
      .then(
        (text) => void (this.lastGoodCa = certificateBlocks(text).join('\n') || this.lastGoodCa),
      )
      .catch(() => undefined)
      .finally(() => (this.readingCa = undefined));
    return this.lastGoodCa;
  };

  /** Hashes of the CAs' public keys, which outlast a renewal of their certificates. */
  async clusterKeys(): Promise<Record<string, string[]>> {
    await this.kubeconfig?.refresh();
    const own = this.kubeconfig?.lastGood();
    const clusterCa = this.lastGoodCa ?? (own?.usesSystemRoots ? undefined : own?.ca);
    const authorities = Object.entries({
      curator: certificatesIn(curatorFiles(this.settings)?.ca),
      kubernetes: certificateBlocks(clusterCa ?? ''),
    }).filter(([, certificates]) => certificates.length > 0);
    if (authorities.length === 0) return {};
    const { createHash, X509Certificate } = await import('node:crypto');
    const hash = (pem: string): string => {
      const key = new X509Certificate(pem).publicKey.export({ type: 'spki', format: 'der' });
      return createHash('sha256').update(key).digest('hex');
    };
    try {
      return Object.fromEntries(authorities.map(([kind, pems]) => [kind, pems.map(hash)]));
    } catch {
      return {}; // A damaged certificate is among `problems`, and says nothing of the cluster.
    }
  }

  /** Changes when the Curator's files do. */
  curatorCertificates(): string[] {
    const files = curatorFiles(this.settings);
    return [files?.ca, files?.cert].flatMap(certificatesIn);
  }

  private async loadCurator(): Promise<void> {
    const files = curatorFiles(this.settings);
    if (files) (await MODULES.nodeCredentials()).readNodeCredentials(files);
  }

  private async loadKubeconfig(): Promise<void> {
    if (this.settings.kubeconfig === undefined) return;
    const module = await MODULES.kubeconfig();
    this.kubeconfig = new module.Kubeconfig(this.settings.kubeconfig);
    try {
      this.kubeconfig.read();
    } catch (error) {
      if (!(error instanceof module.KubeconfigMissingError)) throw error;
    }
  }

  private async loadApiserverCa(): Promise<void> {
    const path = this.settings.apiserverCa;
    if (path === undefined) return;
    const { X509Certificate } = await import('node:crypto');
    try {
      const [first = '', ...others] = certificateBlocks(readTextFile(path));
      for (const pem of [first, ...others]) new X509Certificate(pem);
      this.lastGoodCa = [first, ...others].join('\n');
    } catch (error) {
      const notPem = `${path} holds no PEM certificate, or a damaged one; give the cluster's ca.crt`;
      throw new InputError(
        `--apiserver-ca: ${error instanceof InputError ? error.message : notPem}`,
      );
    }
  }
}

/** None for a file that cannot be read. */
function certificatesIn(path: string | undefined): string[] {
  try {
    return path === undefined ? [] : certificateBlocks(readTextFile(path));
  } catch {
    return [];
  }
}
