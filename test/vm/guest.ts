import { once } from 'node:events';
import { accessSync, constants } from 'node:fs';
import { createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import type { Lab, LabProcess } from '../lab/index.js';
import { program, run } from '../lab/processes.js';
import { eventually } from '../support/eventually.js';
import { debianRoot } from './debian-root.js';

const PACKAGES = [
  'systemd systemd-sysv udev dbus kmod iproute2 iptables curl containerd linux-image-cloud-amd64',
  'conntrack containernetworking-plugins openssh-server python3 python3-apt',
].flatMap((line) => line.split(' '));
/** Where the lab's clients find the guest's sshd. */
export const SSH_PORT = 2222;
const PREPARE_ROOT = fileURLToPath(new URL('files/prepare-root.sh', import.meta.url));
const ANSWER_LIMIT_MS = 600_000; // enough for a boot under emulation
const KVM_LIMIT_MS = 10_000; // nested KVM can open and yet run nothing

export interface GuestImage {
  root: string;
  disks: string[];
}

export function guestRoot(): Promise<string> {
  return debianRoot(PACKAGES);
}

/** Builds the guest's disks in `directory`. The files in `payload` appear in its /mnt. */
export async function buildGuest(directory: string, payload: string): Promise<GuestImage> {
  const root = join(directory, 'root');
  await run(['cp', '--archive', await guestRoot(), root]);
  await run(['sh', PREPARE_ROOT, root]);
  const disks = [];
  for (const files of [root, payload]) {
    const disk = `${files}.img`;
    await run([program('mke2fs'), '-q', '-t', 'ext4', '-d', files, disk, '8G']);
    disks.push(disk);
  }
  return { root, disks };
}

/**
 * A QEMU guest. QEMU runs in the lab's network namespace, which has no route out, so the guest
 * reaches the lab's API servers and nothing else. It ends with the lab, and leaves its disks as they were.
 */
export class Guest {
  /** The agent's lines that nobody has taken yet. */
  private readonly lines: string[] = [];

  private constructor(
    private readonly qemu: LabProcess,
    private readonly agent: Socket,
    readonly accelerator: string,
  ) {
    createInterface({ input: agent.unref() }).on('line', (line) => this.lines.push(line));
    agent.on('error', () => {});
  }

  static async boot(lab: Lab, image: GuestImage): Promise<Guest> {
    if (lab.prefix.length === 0) throw new Error('the guest needs a lab with namespaces');
    const guest =
      (hasKvm() && (await Guest.launch(lab, image, 'kvm'))) ||
      (await Guest.launch(lab, image, 'tcg'));
    if (!guest) throw new Error('QEMU did not start the guest');
    await guest.nextLine();
    return guest;
  }

  private static async launch(lab: Lab, { root, disks }: GuestImage, accelerator: string) {
    const path = join(lab.directory, `agent-${accelerator}.sock`);
    const server = createServer().listen(path);
    const connected = once(server, 'connection');
    const qemu = lab.launch([
      program('qemu-system-x86_64'),
      ...`-nodefaults -display none -serial stdio -m 2048 -smp 1 -cpu max -snapshot`.split(' '),
      ...[
        '-accel',
        accelerator,
        '-nic',
        `user,model=virtio-net-pci,ipv6=off,hostfwd=tcp:127.0.0.1:${SSH_PORT}-:22`,
      ],
      ...['-kernel', join(root, 'vmlinuz'), '-initrd', join(root, 'initrd.img')],
      ...['-append', 'root=/dev/vda rw console=ttyS0 mitigations=off'],
      ...disks.flatMap((disk) => ['-drive', `file=${disk},format=raw,if=virtio,cache=unsafe`]),
      ...['-chardev', `socket,id=agent,path=${path}`, '-device', 'virtio-serial'],
      ...['-device', 'virtserialport,chardev=agent,name=agent'],
    ]);
    const speaks = () => qemu.stdout.includes('Linux version');
    const limitMs = accelerator === 'kvm' ? KVM_LIMIT_MS : ANSWER_LIMIT_MS;
    await eventually(() => speaks() || !qemu.running, limitMs).catch(() => {});
    server.close();
    if (speaks()) return new Guest(qemu, (await connected)[0], accelerator);
    await qemu.stop();
    console.log(`# no guest with ${accelerator}: ${qemu.stderr || 'it stayed silent'}`);
    return undefined;
  }

  /** Runs a script as root with `sh -e`. One at a time. */
  async attempt(script: string): Promise<{ code: number; output: string }> {
    this.agent.write(`${Buffer.from(script).toString('base64')}\n`);
    const [code, output = ''] = (await this.nextLine()).split(' ');
    return { code: Number(code), output: Buffer.from(output, 'base64').toString() };
  }

  /** Returns what the script printed. Throws if it fails. */
  async run(script: string): Promise<string> {
    const { code, output } = await this.attempt(script);
    if (code !== 0) throw new Error(`in the guest, "${script}" exited ${code}: ${output}`);
    return output;
  }

  async write(path: string, content: string): Promise<void> {
    await this.run(`echo ${Buffer.from(content).toString('base64')} | base64 -d >${path}`);
  }

  async reboot(): Promise<void> {
    await this.run('systemd-run --on-active=1 --timer-property=AccuracySec=1ms systemctl reboot');
    await this.nextLine();
  }

  private async nextLine(): Promise<string> {
    const answered = () => this.lines.length > 0 || !this.qemu.running;
    await eventually(answered, ANSWER_LIMIT_MS).catch(() => {});
    const line = this.lines.shift();
    if (line !== undefined) return line;
    throw new Error(`the guest is silent: ${this.qemu.stdout.slice(-3000)}${this.qemu.stderr}`);
  }
}

function hasKvm(): boolean {
  try {
    accessSync('/dev/kvm', constants.R_OK | constants.W_OK);
    return true;
  } catch {
    return false;
  }
}
