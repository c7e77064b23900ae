/** The most members that a source may list, all at once, on a machine that is already busy. */
import { mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createApiServerCertificates, StandInApiServer } from '../../src/testing/index.js';
import { startApilb } from '../support/apilb-process.js';
import { eventually } from '../support/eventually.js';
import { writeKubeconfig } from '../support/kubeconfig.js';
import { StandInKubelet } from '../support/stand-in-kubelet.js';
import { DIES_WITH_PARENT, launch } from './processes.js';

const NEWCOMERS = 255;
const BUSY_PROCESSES = 2;
const LIMIT_MS = 60_000;

export interface CrowdOutcome {
  /** Of a client on the first member, until every newcomer was ready. */
  longestGapMs: number;
  wasCut: boolean;
  failures: string[];
  /** The most that any one newcomer was asked for. */
  mostHandshakes: number;
}

export async function crowdIn(relay: string): Promise<CrowdOutcome> {
  const directory = mkdtempSync(join(tmpdir(), 'apilb-crowd-'));
  const teardown: (() => unknown)[] = [() => rmSync(directory, { recursive: true })];
  try {
    const certificates = await createApiServerCertificates();
    const servers: StandInApiServer[] = [];
    teardown.push(() => Promise.all(servers.map((server) => server.close())));
    while (servers.length <= NEWCOMERS) servers.push(await StandInApiServer.start(certificates));
    const file = join(directory, 'backends');
    const list = (members: StandInApiServer[]): void => {
      writeFileSync(`${file}.new`, members.map(({ address }) => `${address}\n`).join(''));
      renameSync(`${file}.new`, file);
    };
    list(servers.slice(0, 1));

    const kubeconfig = join(directory, 'kubelet.conf');
    const node = await certificates.issueClient('system:node:worker', 'system:nodes');
    writeKubeconfig(kubeconfig, { server: servers[0]!.address, ca: certificates.ca, ...node });

    const core = /Cpus_allowed_list:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'))![1]!;
    const onOneCore = ['taskset', '--cpu-list', core];
    const apilb = await startApilb(
      ['--relay', relay, '--backends-file', file, '--kubeconfig', kubeconfig],
      {
        prefix: [...DIES_WITH_PARENT, ...onOneCore],
      },
    );
    teardown.push(() => apilb.stop('SIGKILL'));
    const kubelet = new StandInKubelet(apilb.address, certificates.ca);
    teardown.push(() => kubelet.close());
    await kubelet.nextAnswer();
    for (let count = 0; count < BUSY_PROCESSES; count++) {
      const busy = launch([...onOneCore, 'sh', '-c', 'while :; do :; done']);
      teardown.push(() => busy.stop());
    }

    list(servers);
    // Asking for the status would add to apilb's work, so its log is read.
    const ready = (): Set<unknown> =>
      new Set(apilb.logs.filter(({ health }) => health === 'ready').map(({ address }) => address));
    await eventually(() => ready().size === servers.length, LIMIT_MS);
    await kubelet.nextAnswer();
    return {
      longestGapMs: kubelet.longestGapMs,
      wasCut: kubelet.connections > 1,
      failures: [...kubelet.failures],
      mostHandshakes: Math.max(...servers.slice(1).map(({ handshakes }) => handshakes)),
    };
  } finally {
    for (const step of teardown.reverse()) await step();
  }
}
