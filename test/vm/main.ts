/** Installs the package in a QEMU guest, under real systemd, a real kubelet and real kubeadm. */
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startLab, type Lab } from '../lab/index.js';
import { buildGuest, Guest } from './guest.js';
import { ADOPT_PARTS, adoptWorker } from './kubeadm/adopt.js';
import { KubeadmCluster } from './kubeadm/cluster.js';
import { JOIN_PARTS, joinWorker } from './kubeadm/join.js';
import { buildPayload } from './payload.js';
import { liveNodeLife, PARTS } from './scenario.js';
import { requireRoot } from './steps.js';

/** Each group has a cluster and a guest of its own. Its name stands for all its parts. */
const GROUPS: Record<string, string[]> = {
  join: Object.keys(JOIN_PARTS),
  adopt: Object.keys(ADOPT_PARTS),
  package: Object.keys(PARTS),
};
const words = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(GROUPS);
const parts = words.flatMap((word) => GROUPS[word] ?? word);
if (!parts.every((part) => Object.values(GROUPS).flat().includes(part))) {
  console.error('usage: npm run test:vm -- [GROUP or PART]...');
  for (const [group, names] of Object.entries(GROUPS))
    console.error(`  ${group}: ${names.join(' ')}`);
  process.exit(2);
}
const wants = (group: string) => parts.some((part) => GROUPS[group]?.includes(part));

requireRoot('it uses debootstrap and network namespaces');
const directory = mkdtempSync(join(tmpdir(), 'apilb-vm-'));
process.on('exit', () => rmSync(directory, { recursive: true, force: true }));

console.log('# building the package, the images and the guest');
const payload = await buildPayload(directory, parts);
const image = await buildGuest(directory, payload);

async function withGuest(lab: Lab, body: (guest: Guest) => Promise<void>): Promise<void> {
  let guest: Guest | undefined;
  try {
    guest = await Guest.boot(lab, image);
    console.log(`# ${guest.accelerator}; ${await guest.run('/mnt/kubelet --version')}`);
    await body(guest);
  } catch (error) {
    console.error(error);
    process.exitCode = 1;
    const journal = `journalctl -n 25 -u kubelet; journalctl -n 60 -u 'apilb*'`;
    console.log((await guest?.attempt(journal))?.output);
  } finally {
    await lab.stop();
  }
}

if (wants('join')) {
  const cluster = await KubeadmCluster.start('apilb');
  await withGuest(cluster.lab, (guest) => joinWorker(cluster, guest, parts));
}
if (wants('adopt')) {
  const cluster = await KubeadmCluster.start('first server');
  const deb = join(payload, 'apilb.deb');
  await withGuest(cluster.lab, (guest) => adoptWorker(cluster, guest, deb, parts));
}
if (wants('package')) {
  const lab = await startLab({ namespaces: true });
  await withGuest(lab, (guest) => liveNodeLife(lab, guest, parts));
}
