/** A running apilb with stand-in servers behind it, and clients and a history in proportion. */
import { once } from 'node:events';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect } from 'node:tls';
import { stringify } from 'yaml';
import { createApiServerCertificates, StandInApiServer } from '../../src/testing/index.js';
import { parseAddress } from '../../src/values/address.js';
import { launch, type LabProcess } from '../../test/lab/processes.js';
import { eventually } from '../../test/support/eventually.js';
import { writeKubeconfig } from '../../test/support/kubeconfig.js';
import { freePort } from '../../test/support/ports.js';

export interface Size {
  readonly servers: number;
  readonly clients: number;
  readonly events: number;
  readonly nodes: number;
}

export interface BenchNode {
  /** Begins a command that runs as this node's user. */
  readonly env: readonly string[];
  readonly kubeconfig: string;
  readonly admin: string;
  readonly servers: readonly string[];
  stop(): Promise<void>;
}

export async function startNode(apilb: string, home: string, size: Size): Promise<BenchNode> {
  const certificates = await createApiServerCertificates();
  const { ca } = certificates;
  const servers = await Promise.all(
    Array.from({ length: size.servers }, () =>
      StandInApiServer.start({ ...certificates, clientCa: ca }),
    ),
  );
  const subsets = servers.map(({ port }) => ({
    addresses: [{ ip: '127.0.0.1' }],
    ports: [{ port }],
  }));
  const metadata = { name: 'kubernetes', uid: 'bench', resourceVersion: '1' };
  const endpoints = { metadata, subsets };
  for (const server of servers)
    server.answerWith('/api/v1/', () => ({ ...endpoints, items: [endpoints] }));

  const [kubeconfig, config, stateDir] = ['kubeconfig', 'config.yaml', 'state'].map((name) =>
    join(home, name),
  );
  const login = await certificates.issueClient('system:node:bench', 'system:nodes');
  writeKubeconfig(kubeconfig, { server: servers[0].address, ca, ...login });
  // As kubectl and kubeadm write it.
  writeFileSync(
    kubeconfig,
    stringify(JSON.parse(readFileSync(kubeconfig, 'utf8')), { lineWidth: 0 }),
  );
  mkdirSync(stateDir);
  writeFileSync(join(stateDir, 'history.jsonl'), historyOf(size.events));
  const [listen, admin] = [`127.0.0.1:${await freePort()}`, `127.0.0.1:${await freePort()}`];
  const controlSocket = join(home, 'control.sock');
  const settings = { listen, admin, controlSocket, kubeconfig, stateDir, discover: 'endpoints' };
  writeFileSync(config, JSON.stringify(settings));
  const env = ['env', `HOME=${home}`, 'XDG_CACHE_HOME=', `KUBECONFIG=${kubeconfig}`];

  const running: LabProcess = launch([...env, apilb, 'run', '--config', config]);
  await eventually(async () => {
    if (!running.running) throw new Error(`apilb has ended: ${running.stderr}`);
    const metrics = await (await fetch(`http://${admin}/metrics`)).text();
    return metrics.match(/^apilb_backend_info.*"ready".*"member"/gm)?.length === size.servers;
  });
  const clients = [];
  for (let count = 0; count < size.clients; count++) {
    const client = connect({ ...parseAddress(listen, 0), ca, ALPNProtocols: ['h2'] });
    clients.push(client);
    await once(client.resume(), 'secureConnect');
  }
  return {
    env: [...env, `APILB_CONFIG=${config}`],
    kubeconfig,
    admin,
    servers: servers.map(({ address }) => address),
    async stop() {
      for (const client of clients) client.destroy();
      await running.stop();
      await Promise.all(servers.map((server) => server.close()));
    },
  };
}

function historyOf(events: number): string {
  const [, line] = readFileSync('test/host/fixtures/history.jsonl', 'utf8').split('\n');
  return `${line}\n`.repeat(events);
}
