import { CONFIG_FLAG, settingFlag, type Arguments, type Flag } from '../config/flags.js';
import { KEYS } from '../config/schema.js';

export interface Command {
  readonly summary: string;
  /** Stands for the one operand that it needs, if it needs one. */
  readonly operand?: string;
  readonly flags: readonly Flag[];
  /** Imports the command's code, and resolves with the exit code. */
  start(args: Arguments): Promise<number>;
}

const toggle = (name: string, help: string): Flag => ({ name, placeholder: '', help });
const option = (name: string, placeholder: string, help: string): Flag => ({
  name,
  placeholder,
  help,
});
const JSON_FLAG = toggle('--json', 'print JSON');
const SETTINGS = [CONFIG_FLAG, ...KEYS.map(settingFlag)];
const READING = [CONFIG_FLAG, settingFlag('admin'), JSON_FLAG];
const CONTROLLING = [CONFIG_FLAG, settingFlag('controlSocket')];

export const COMMANDS: ReadonlyMap<string, Command> = new Map(
  Object.entries<Command>({
    run: {
      summary: 'run the balancer in the foreground',
      flags: SETTINGS,
      start: async (args) => (await import('./run.js')).run(args),
    },
    demo: {
      summary: 'break stand-in API servers one way after another, and show what apilb does',
      flags: [toggle('--once', 'play one round, and exit 0 if all went as it should')],
      start: async (args) => (await import('./demo.js')).demo({ once: args.isOn('--once') }),
    },
    status: {
      summary: 'show the backends and sources; exit 1 if no backend is usable',
      flags: READING,
      start: async (args) => (await import('./status.js')).status(args),
    },
    watch: {
      summary: 'show the members, then each change as it happens',
      flags: READING,
      start: async (args) => (await import('./watch.js')).watch(args),
    },
    drain: {
      summary: 'take a backend out for maintenance',
      operand: 'ADDR',
      flags: [
        ...CONTROLLING,
        toggle('--wait', 'return when it has no connections'),
        option('--timeout', 'TIME', 'with --wait: exit 1 after this long, and leave it drained'),
        toggle('--force', 'drain it even if it is the last usable backend'),
      ],
      start: async (args) => (await import('./drain.js')).drain(args),
    },
    undrain: {
      summary: 'put a drained backend back; exit 1 if it goes on draining',
      operand: 'ADDR',
      flags: CONTROLLING,
      start: async (args) => (await import('./drain.js')).undrain(args),
    },
    fleet: {
      summary: 'show where all nodes are, from Prometheus; or wait until a server is empty',
      flags: [
        option('--prometheus', 'URL', 'the Prometheus that scrapes the nodes'),
        option('--token-file', 'FILE', 'a bearer token for it'),
        option('--job', 'NAME', 'the job that scrapes them (default apilb)'),
        option('--cluster', 'NAME', 'which cluster, if it has several'),
        option('--cluster-label', 'LABEL', 'the label that tells them apart (default cluster)'),
        option('--ignore', 'NODE,...', 'leave out these nodes, by their instance label'),
        option('--wait-empty', 'ADDR,...', 'exit 0 once it is safe to take this server away'),
        option('--timeout', 'TIME', 'with --wait-empty: exit 1 after this long (default 10m)'),
        option('--min-nodes', 'N', 'with --wait-empty: at least this many must be scraped'),
        JSON_FLAG,
      ],
      start: async (args) => (await import('./fleet.js')).fleet(args),
    },
    adopt: {
      summary: "move this node's kubelet onto apilb, and put everything back if that fails",
      flags: [
        toggle('--dry-run', 'change nothing, and say what would change'),
        toggle('--undo', 'move the kubelet back to its earlier server'),
        JSON_FLAG,
        { ...CONFIG_FLAG, help: "the service's settings (default /etc/apilb/config.yaml)" },
        option(
          '--kubelet-kubeconfig',
          'FILE',
          'the file to edit; the one that apilb-credentials.service copies unless given',
        ),
        option('--kubelet-unit', 'UNIT', 'the unit to restart (default kubelet.service)'),
        option(
          '--timeout',
          'TIME',
          'how long to wait for apilb, and then for the kubelet (default 60s)',
        ),
      ],
      start: async (args) => (await import('./adopt.js')).adopt(args),
    },
    check: {
      summary: "try run's settings, credentials, sources and backends, and say what is wrong",
      flags: [
        toggle('--config-only', 'stop before anything that needs the network'),
        option('--policy', 'FILE', 'validate a fleet-wide policy, with no network'),
        JSON_FLAG,
        ...SETTINGS,
      ],
      start: async (args) => (await import('./check.js')).check(args),
    },
  }),
);
