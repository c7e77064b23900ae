/** Every series is filled at the scrape, so a backend's series go when it does. */
import { readdirSync } from 'node:fs';
import { setImmediate } from 'node:timers/promises';
import type { Backend } from '../pool/backend.js';
import { drainEntries } from '../pool/membership/policy.js';
import type { EvictionReason } from '../pool/types.js';
import { Page, type Sample } from './metrics-page.js';
import type { Subject } from './subject.js';

// These start at zero, or Prometheus would not see the first one as an increase.
const EVICTION_REASONS: readonly EvictionReason[] = [
  'down',
  'unready',
  'slow',
  'flapping',
  'dead',
  'drain',
  'age',
  'return',
];
const DIAL_FAILURES = ['refused', 'timeout', 'unreachable', 'reset', 'closed', 'local'];

export { CONTENT_TYPE } from './metrics-page.js';

export async function renderMetrics(subject: Subject): Promise<string> {
  const page = new Page();
  const asked = performance.now();
  await setImmediate();
  const lagSeconds = (performance.now() - asked) / 1000;
  page.add('nodejs_eventloop_lag_seconds', 'Delay of the event loop.', lagSeconds);
  addBackends(page, subject);
  addBalancer(page, subject);
  addProcess(page, subject);
  return page.text();
}

function addBackends(page: Page, { pool }: Subject): void {
  const backends = pool.backends.filter((b) => b.membership !== 'former' || b.connections.size > 0);
  const { home } = pool;
  const each = (value: (backend: Backend) => number | boolean): Sample[] =>
    backends.map((backend) => [{ backend: backend.address }, Number(value(backend))]);
  const eachBy = (label: string, counts: (backend: Backend) => [string, number][]): Sample[] =>
    backends.flatMap((backend) =>
      counts(backend).map(([key, n]): Sample => [{ backend: backend.address, [label]: key }, n]),
    );

  page.add(
    'apilb_backend_up',
    '1 while the backend is ready, or only suspected.',
    each(({ health }) => health === 'ready' || health === 'suspect'),
  );
  page.add(
    'apilb_backend_member',
    '1 for a member; 0 for a draining, fallback or former backend.',
    each(({ membership }) => membership === 'member'),
  );
  page.add(
    'apilb_backend_draining',
    '1 while it is drained, or has just left and still has connections.',
    each(({ membership }) => membership === 'draining'),
  );
  page.add(
    'apilb_backend_connections',
    'Open connections.',
    each(({ connections }) => connections.size),
  );
  page.add(
    'apilb_backend_clients',
    "Open connections, less those of apilb's own discovery.",
    each((backend) => pool.clientsOn(backend)),
  );
  page.add(
    'apilb_backend_info',
    "The backend's name, health and membership.",
    backends.map(({ address: backend, name, health, membership }): Sample => [
      { backend, name: name ?? '', health, membership },
      1,
    ]),
  );
  page.add(
    'apilb_backend_home',
    "1 for this node's home, under --balance home.",
    each((backend) => backend === home),
  );
  page.add(
    'apilb_backend_preference',
    'The position of the first term of --prefer that it meets; lower is used first.',
    each((backend) => pool.preferences.tierOf(backend)),
  );
  page.add(
    'apilb_backend_connections_total',
    'Connections made for clients.',
    each(({ totals }) => totals.connections),
  );
  page.add(
    'apilb_backend_bytes_total',
    'Bytes sent to the backend and received from it.',
    eachBy('direction', (backend) => Object.entries(bytesOf(backend))),
  );
  page.add(
    'apilb_backend_dial_failures_total',
    'Attempts that failed before the backend had answered.',
    eachBy('reason', ({ totals }) =>
      DIAL_FAILURES.map((r) => [r, totals.dialFailures.get(r) ?? 0]),
    ),
  );
  page.add(
    'apilb_backend_evictions_total',
    'Connections that apilb cut or closed.',
    eachBy('reason', ({ totals }) =>
      EVICTION_REASONS.map((r) => [r, totals.evictions.get(r) ?? 0]),
    ),
  );
}

function bytesOf({ totals, connections }: Backend): { sent: number; received: number } {
  let { sent, received } = totals;
  for (const { chosen, control } of connections) {
    if (!chosen) continue;
    const activity = control.activity();
    sent += activity.sent;
    received += activity.received;
  }
  return { sent, received };
}

// prettier-ignore
function addBalancer(page: Page, subject: Subject): void {
  const { pool, proxy, totals } = subject;
  const { version, relay, ready, policyRevision, lastEnding } = subject.status();
  const expiry = subject.clientCertificateExpiry();
  const drained = drainEntries(pool.policy);
  const ending = lastEnding ? [[{ reason: lastEnding.reason, backend: lastEnding.from }, Date.parse(lastEnding.time) / 1000] as const] : [];
  const by = (label: string, counts: Readonly<Record<string, number>>): Sample[] =>
    Object.entries(counts).map(([key, count]) => [{ [label]: key }, count]);
  const synced = pool.sources.map(({ name, state }): Sample => [{ source: name }, Number(state === 'synced')]);
  const errors = pool.sources.map(({ name, errors }): Sample => [{ source: name }, errors]);

  page.add('apilb_build_info', 'The version and the relay.', [[{ version, relay }, 1]]);
  page.add('apilb_ready', '1 while some backend is usable.', Number(ready));
  page.add('apilb_source_synced', '1 while the source is current.', synced);
  page.add('apilb_source_errors_total', 'Failures of the source.', errors);
  page.add('apilb_policy_info', 'The revision of the policy that applies.', [[{ revision: policyRevision ?? '' }, 1]]);
  page.add('apilb_policy_unmatched_drains', "The policy's drains that name no backend.", pool.unmatchedDrains.length);
  page.add('apilb_policy_drain', '1 for each address or name that the policy drains.', drained.map((entry) => [{ entry }, 1]));
  page.add('apilb_last_ending_timestamp_seconds', 'When apilb last cut or moved a connection.', ending);
  page.add('apilb_client_certificate_expiry_timestamp_seconds', "When the kubeconfig's client certificate expires.", expiry === undefined ? [] : expiry / 1000);
  page.add('apilb_connections_limit', 'The most clients at once.', proxy.maxConnections);
  page.add('apilb_connections_rejected_total', 'Clients turned away.', by('reason', proxy.totals.rejections));
  page.add('apilb_handshake_replays_total', 'TLS handshakes sent to a rival too.', proxy.totals.replays);
  page.add('apilb_hook_runs_total', 'Runs of the on-change program.', by('result', totals.hookRuns));
  page.add('apilb_config_reload_failed', '1 if the last reload failed.', Number(totals.reloadFailed));
  page.add('apilb_state_write_failures_total', 'Failed saves of the state file.', totals.stateWriteFailures);
  page.add('apilb_log_dropped_total', 'Log lines that could not be written.', totals.droppedLogLines);
  page.addHistogram('apilb_dial_duration_seconds', 'Time to connect to a backend.', proxy.totals.dialDuration);
  page.addHistogram('apilb_probe_duration_seconds', 'Time until a probe had its result.', totals.probeDuration);
}

// The usual set for Node is 80 series, and samples the event loop a hundred times a second.
// prettier-ignore
function addProcess(page: Page, { fileLimit }: Subject): void {
  const { user, system } = process.cpuUsage();
  page.add('process_cpu_seconds_total', 'User and system CPU time.', (user + system) / 1e6);
  page.add('process_cpu_user_seconds_total', 'User CPU time.', user / 1e6);
  page.add('process_cpu_system_seconds_total', 'System CPU time.', system / 1e6);
  page.add('process_start_time_seconds', 'When the process started.', Math.round(performance.timeOrigin / 1000));
  page.add('process_max_fds', 'The file limit.', fileLimit);
  try {
    page.add('process_resident_memory_bytes', 'Resident memory.', process.memoryUsage.rss());
    page.add('process_open_fds', 'Open file descriptors.', readdirSync('/proc/self/fd').length - 1);
  } catch {
    // Both need /proc and a spare descriptor, and the other series matter most when there is none.
  }
}
