/** What `apilb exec` keeps of one cluster for its next run. It is a cache, so losing it is no error. */
import { createHash } from 'node:crypto';
import { dirname, join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { makeDirectory } from '../io/directory.js';
import { replaceFile } from '../io/replace-file.js';
import { readTextFile } from '../io/text-file.js';
import { formatAddress, parseAddress } from '../values/address.js';
import { at, listAt, textAt } from '../values/json.js';
import { cacheDirectory } from './cache-directory.js';

// The servers in version 1 were not compared with the kubeconfig's own, so it is not read.
const VERSION = 2;
const MAX_SERVERS = 16;
const FRESH_FOR_MS = 24 * 3_600_000;

export interface KnownServer {
  readonly address: string;
  /** Of its certificate. */
  readonly fingerprint: string;
  /** Whether that lacks the name which the kubeconfig has the command verify. */
  readonly lacksName: boolean;
}

export class Memory {
  servers: readonly KnownServer[] = [];
  state: 'empty' | 'old' | 'fresh' = 'empty';
  private readonly path: string;

  /** `cluster` is whatever tells one cluster from another. */
  constructor(cluster: readonly unknown[], directory = cacheDirectory()) {
    const hash = createHash('sha256').update(JSON.stringify(cluster)).digest();
    this.path = join(directory, `exec-${hash.toString('hex', 0, 8)}.json`);
  }

  async load(): Promise<void> {
    try {
      const saved: unknown = JSON.parse(await readTextFile(this.path));
      if (at(saved, 'version') !== VERSION) return;
      this.servers = listAt(saved, 'servers')
        .slice(0, MAX_SERVERS)
        .map((one) => ({
          address: formatAddress(parseAddress(textAt(one, 'address') ?? '', 0)),
          fingerprint: textAt(one, 'fingerprint') ?? '',
          lacksName: at(one, 'lacksName') === true,
        }));
      const ageMs = Date.now() - Date.parse(textAt(saved, 'time') ?? '');
      this.state = ageMs < FRESH_FOR_MS ? 'fresh' : 'old';
    } catch {
      // It stays empty.
    }
  }

  async save(known: readonly KnownServer[]): Promise<void> {
    const servers = known
      .toSorted((a, b) => (a.address < b.address ? -1 : 1))
      .slice(0, MAX_SERVERS);
    if (this.state === 'fresh' && isDeepStrictEqual(servers, this.servers)) return;
    const saved = { version: VERSION, time: new Date().toISOString(), servers };
    await makeDirectory(dirname(this.path));
    await replaceFile(this.path, `${JSON.stringify(saved, null, 2)}\n`, { mode: 0o600 });
  }
}
