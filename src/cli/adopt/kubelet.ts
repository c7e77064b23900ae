import { lookup } from 'node:dns/promises';
import { readdir, readFile, readlink } from 'node:fs/promises';
import { endianness } from 'node:os';
import { canonicalIp, formatAddress, type Address } from '../../values/address.js';
import { OperationError } from '../../values/errors.js';
import type { Changes } from './changes.js';
import { propertyOf, systemctl } from './systemctl.js';

const ESTABLISHED = '01';
// A client that refuses the server's certificate connects too, and leaves at once.
const LASTING_MS = 2000;

/** The kubelet as a systemd unit and as a process. */
export class Kubelet {
  constructor(readonly unit: string) {}

  async restart(): Promise<void> {
    // A unit that has failed too often refuses to start.
    await systemctl('reset-failed', '--', this.unit).catch(() => undefined);
    await systemctl('restart', '--', this.unit);
  }

  /** The inodes of its established connections to the address. */
  async connectionsTo({ host, port }: Address): Promise<string[]> {
    const pid = await propertyOf(this.unit, 'MainPID');
    const hosts = (await lookup(host, { all: true })).map(({ address }) => canonicalIp(address));
    const sockets = await socketsOf(pid);
    const tables = await Promise.all(
      ['tcp', 'tcp6'].map((name) => readFile(`/proc/${pid}/net/${name}`, 'utf8').catch(() => '')),
    );
    return tables
      .flatMap((table) => table.split('\n'))
      .flatMap((line) => {
        const [, , remote = '', state, , , , , , inode = ''] = line.trim().split(/\s+/);
        if (state !== ESTABLISHED || !sockets.has(`socket:[${inode}]`)) return [];
        const [ip = '', hexPort = ''] = remote.split(':');
        return parseInt(hexPort, 16) === port && hosts.includes(ipOf(ip)) ? [inode] : [];
      });
  }

  /** Waits until it has a connection to the address that lasts. */
  async arrivesAt(address: Address, limitMs: number, changes: Changes): Promise<void> {
    let seenSince = new Map<string, number>();
    await changes.retry(limitMs + LASTING_MS, async () => {
      const inodes = await this.connectionsTo(address);
      const now = performance.now();
      seenSince = new Map(inodes.map((inode) => [inode, seenSince.get(inode) ?? now]));
      if ([...seenSince.values()].some((since) => now - since >= LASTING_MS)) return;
      throw new OperationError(
        `the kubelet made no lasting connection to ${formatAddress(address)}; see journalctl -u ${this.unit}`,
      );
    });
  }
}

async function socketsOf(pid: string): Promise<Set<string>> {
  // The process, or any of its descriptors, may have gone since it was listed.
  const descriptors = await readdir(`/proc/${pid}/fd`).catch(() => []);
  const links = descriptors.map((fd) => readlink(`/proc/${pid}/fd/${fd}`).catch(() => ''));
  return new Set(await Promise.all(links));
}

/** The kernel prints an address as 32-bit words in the machine's byte order. */
function ipOf(hex: string): string | undefined {
  const bytes = Buffer.from(hex, 'hex');
  if (endianness() === 'LE') bytes.swap32();
  if (bytes.length === 4) return bytes.join('.');
  return canonicalIp(bytes.toString('hex').replace(/.{4}(?!$)/g, '$&:'));
}
