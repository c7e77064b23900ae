import { program, run } from '../../test/lab/processes.js';
import { eventually } from '../../test/support/eventually.js';
import { freePort } from '../../test/support/ports.js';
import type { RunningApilb } from '../../test/support/apilb-process.js';
import type { Site } from './site.js';

export const APILBS = ['apilb', 'apilb-node', 'apilb-native'] as const;
/** These leave open connections alone, so their clients hang until client-go gives up. */
export const KUBESPRAY = ['nginx', 'haproxy'] as const;
export const BALANCERS = [...APILBS, ...KUBESPRAY, 'haproxy-tuned'] as const;
export const CUTTERS = [...APILBS, 'haproxy-tuned'] as const;
export type BalancerName = (typeof BALANCERS)[number];
type ApilbName = (typeof APILBS)[number];

export const LABELS: Record<BalancerName, string> = {
  apilb: 'apilb',
  'apilb-node': 'apilb, credentials',
  'apilb-native': 'apilb, credentials, native',
  nginx: 'nginx, Kubespray',
  haproxy: 'HAProxy, Kubespray',
  'haproxy-tuned': 'HAProxy, tuned',
};

/** How often each checks a quiet server. nginx never does, and the relay makes no difference. */
export const PROBE_INTERVAL_MS = {
  apilb: 10_000,
  'apilb-node': 10_000,
  haproxy: 15_000,
  'haproxy-tuned': 1000,
} as const;
export type ProberName = keyof typeof PROBE_INTERVAL_MS;

export function isApilb(name: BalancerName): name is ApilbName {
  return (APILBS as readonly string[]).includes(name);
}

export interface Tuning {
  probeIntervalMs?: number;
  /** More flags for apilb. */
  flags?: string[];
}

export interface Balancer {
  name: BalancerName;
  /** Where the lab's clients connect. */
  address: string;
  pid: number;
  /** Only apilb's are kept. */
  logs: RunningApilb['logs'];
  /** Only apilb is asked. It may put a cut off for as long as this is false. */
  seesAllReady?(): Promise<boolean>;
  status?: RunningApilb['status'];
  stop(): Promise<unknown>;
}

function nginxConfig(listen: string, backends: string[], pidFile: string): string {
  return `
    load_module /usr/lib/nginx/modules/ngx_stream_module.so;
    daemon off;
    master_process off;
    pid ${pidFile};
    error_log stderr notice;
    events { multi_accept on; }
    stream {
      upstream servers {
        least_conn;
        ${backends.map((backend) => `server ${backend};`).join('\n')}
      }
      server {
        listen ${listen};
        proxy_pass servers;
        proxy_connect_timeout 1s;
        proxy_timeout 10m;
      }
    }
  `;
}

function kubesprayHaproxySettings(intervalMs: number): string {
  return `
    option redispatch
    retries 5
    timeout connect 30s
    timeout check 30s
    timeout client 5m
    timeout server 15m
    option httpchk GET /healthz
    http-check expect status 200
    default-server inter ${intervalMs} downinter ${intervalMs} rise 2 fall 2 slowstart 60s
  `;
}

/**
 * A failed check is confirmed at once. A stopping server is left to its own GOAWAY, and one that
 * hides its readiness counts as up.
 */
function tunedHaproxySettings(intervalMs: number): string {
  return `
    option redispatch 1
    retries 3
    timeout connect 1s
    timeout check 1s
    timeout client 24h
    timeout server 24h
    option httpchk GET /readyz?exclude=shutdown
    http-check expect status 200,401
    default-server inter ${intervalMs} fastinter 100 rise 2 fall 2 on-marked-down shutdown-sessions
  `;
}

function haproxyConfig(listen: string, backends: string[], settings: string, each: string): string {
  const servers = backends.map(
    (at, index) => `server s${index} ${at} check check-ssl verify none ${each}`,
  );
  const lines = ['global', 'maxconn 400', 'listen servers', `bind ${listen}`, 'mode tcp'];
  return `${[...lines, 'balance leastconn', settings.trim(), ...servers].join('\n')}\n`;
}

/** Resolves when it listens and, for apilb, has seen every server. */
export async function startBalancer(
  site: Site,
  name: BalancerName,
  backends: string[],
  tuning: Tuning = {},
): Promise<Balancer> {
  if (isApilb(name)) return startApilb(site, name, backends, tuning);
  const { lab } = site;
  const address = `127.0.0.1:${await freePort()}`;
  let command: string[];
  if (name === 'nginx') {
    const config = nginxConfig(address, backends, lab.writeFile('nginx.pid', ''));
    command = [program('nginx'), '-e', 'stderr', '-c', lab.writeFile('nginx.conf', config)];
  } else {
    const settings = name === 'haproxy' ? kubesprayHaproxySettings : tunedHaproxySettings;
    const intervalMs = tuning.probeIntervalMs ?? PROBE_INTERVAL_MS[name];
    // HAProxy 2.6 ignores this on `default-server`.
    const each = name === 'haproxy' ? '' : 'tcp-ut 2s';
    const config = haproxyConfig(address, backends, settings(intervalMs), each);
    command = [program('haproxy'), '-db', '-f', lab.writeFile('haproxy.cfg', config)];
  }
  const peer = lab.launch(command);
  // A trial connection would move its rotation on, and abort a handshake.
  const listening = [...lab.prefix, program('ss'), '-Htln', 'src', address];
  await eventually(async () => !peer.running || (await run(listening)) !== '');
  if (!peer.running) throw new Error(`${name} did not start: ${peer.stderr}`);
  return { name, address, pid: Number(peer.child.pid), logs: [], stop: () => peer.stop() };
}

async function startApilb(
  { lab, node }: Site,
  name: ApilbName,
  backends: string[],
  { probeIntervalMs, flags = [] }: Tuning,
): Promise<Balancer> {
  const apilb = await lab.startApilb([
    ...['--backend', backends.join(), '--relay', name === 'apilb-native' ? 'native' : 'net'],
    ...(name === 'apilb' ? [] : ['--kubeconfig', lab.writeKubeconfig(backends[0] ?? '', node)]),
    ...(probeIntervalMs === undefined ? [] : ['--health-interval', `${probeIntervalMs}ms`]),
    ...flags,
  ]);
  const stop = (): Promise<unknown> => apilb.stop('SIGKILL');
  const seesAllReady = async (): Promise<boolean> => {
    const ready = (await apilb.status()).backends.filter(({ health }) => health === 'ready');
    return ready.length === backends.length;
  };
  await eventually(seesAllReady).catch(async () => {
    await stop();
    throw new Error(`apilb did not find every server ready: ${JSON.stringify(apilb.logs)}`);
  });
  const { address, logs, child, status } = apilb;
  return { name, address, pid: Number(child.pid), logs, seesAllReady, status, stop };
}
