/** Socket activation and sd_notify. Outside systemd, neither does anything. */
import { spawn } from 'node:child_process';
import { getSystemErrorName } from 'node:util';
import { doubled, type Backoff } from '../values/backoff.js';
import { InputError, messageOf } from '../values/errors.js';
import type { Log } from '../values/log.js';
import { printable, quote } from '../values/text.js';

type Environment = Readonly<Record<string, string | undefined>>;
/** Returns a negative errno if it fails. */
type SendDatagram = (name: Uint8Array, bytes: Uint8Array) => number;

const FIRST_INHERITED_FD = 3; // SD_LISTEN_FDS_START
const MAX_INHERITED_SOCKETS = 64; // a node needs one or two
const STATUS_GAP_MS = 5000; // a notification may be a fork, and a backend can flap
const MAX_STATUS_LENGTH = 200; // one line of `systemctl status`
const NOTIFY_TIMEOUT_MS = 10_000; // systemd-notify itself gives up after 5 s
const MAX_TIMER_MS = 2 ** 31 - 1; // a longer timer fires at once
const RETRY: Backoff = { firstMs: 250, maxMs: 5000 }; // several tries before the watchdog bites
// sd_watchdog_enabled(3) advises two. More leave a starved process more time, and a datagram is cheap.
const FEEDS_PER_TIMEOUT = { forks: 2, datagrams: 6 };

/**
 * The descriptors of the listening sockets that systemd passed to this process. Node marks them
 * close-on-exec as it starts, so no child can hold the port.
 */
export function inheritedSockets(env: Environment): number[] {
  const count = env.LISTEN_FDS;
  if (count === undefined || env.LISTEN_PID !== String(process.pid)) return [];
  if (!/^\d+$/.test(count) || Number(count) > MAX_INHERITED_SOCKETS) {
    throw new InputError(
      `LISTEN_FDS is ${quote(count)}; it must be a number of sockets, at most ` +
        `${MAX_INHERITED_SOCKETS}. Check the socket unit, or unset it to use --listen`,
    );
  }
  return Array.from({ length: Number(count) }, (_, index) => FIRST_INHERITED_FD + index);
}

/** Undefined unless the watchdog watches this process. */
function feedIntervalMs(env: Environment, feeds: number): number | undefined {
  const ours = env.WATCHDOG_PID === undefined || env.WATCHDOG_PID === String(process.pid);
  const timeoutMs = Number(env.WATCHDOG_USEC) / 1000;
  return ours && timeoutMs > 0 ? Math.min(timeoutMs / feeds, MAX_TIMER_MS) : undefined;
}

/**
 * Tells systemd how the service is doing, and feeds its watchdog from the event loop. Node has no
 * unix datagram sockets, so without `sendDatagram` each message is a run of systemd-notify, which
 * needs `NotifyAccess=all`, and on a node that is out of memory can take longer than the watchdog
 * waits. One goes at a time, and what comes up meanwhile is merged into the next.
 * Nothing here throws or keeps the process alive.
 */
export class SystemdNotifier {
  readonly #send: (assignments: readonly string[]) => Promise<void> | void;
  readonly #log: Log;
  /** Variables that systemd has yet to hear. */
  #unsent = new Map<string, string>();
  #enabled: boolean;
  #sending = false;
  #failures = 0;
  #newestStatus = '';
  #toldStatus = '';
  readonly #watchdog: NodeJS.Timeout | undefined;
  #statusGap: NodeJS.Timeout | undefined;
  #retry: NodeJS.Timeout | undefined;

  constructor(env: Environment, log: Log, sendDatagram?: SendDatagram) {
    const { PATH, NOTIFY_SOCKET = '' } = env;
    this.#send = (assignments) =>
      sendDatagram
        ? sendTo(NOTIFY_SOCKET, assignments, sendDatagram)
        : runSystemdNotify(assignments, { PATH, NOTIFY_SOCKET });
    this.#log = log;
    this.#enabled = NOTIFY_SOCKET !== '';
    const feeds = FEEDS_PER_TIMEOUT[sendDatagram ? 'datagrams' : 'forks'];
    const intervalMs = this.#enabled ? feedIntervalMs(env, feeds) : undefined;
    if (intervalMs !== undefined) {
      this.#watchdog = setInterval(() => this.#tell({ WATCHDOG: '1' }), intervalMs).unref();
    }
  }

  /** The listeners are open. Units that are ordered after this one start now. */
  ready(status: string): void {
    this.#newestStatus = this.#toldStatus = printable(status, MAX_STATUS_LENGTH);
    this.#tell({ READY: '1', STATUS: this.#toldStatus });
  }

  /** Sets the line in `systemctl status`. Of several calls in a few seconds, the last one counts. */
  status(text: string): void {
    this.#newestStatus = printable(text, MAX_STATUS_LENGTH);
    this.#tellStatus();
  }

  stopping(): void {
    this.#tell({ STOPPING: '1' });
  }

  /** A message that is on its way still arrives. Safe to call twice. */
  close(): void {
    this.#enabled = false;
    clearInterval(this.#watchdog);
    clearTimeout(this.#statusGap);
    clearTimeout(this.#retry);
  }

  #tellStatus(): void {
    if (!this.#enabled || this.#statusGap || this.#newestStatus === this.#toldStatus) return;
    this.#toldStatus = this.#newestStatus;
    this.#tell({ STATUS: this.#toldStatus });
    this.#statusGap = setTimeout(() => {
      this.#statusGap = undefined;
      this.#tellStatus();
    }, STATUS_GAP_MS).unref();
  }

  #tell(variables: Readonly<Record<string, string>>): void {
    for (const [name, value] of Object.entries(variables)) this.#unsent.set(name, value);
    void this.#flush();
  }

  async #flush(): Promise<void> {
    while (this.#enabled && !this.#sending && !this.#retry && this.#unsent.size > 0) {
      const message = this.#unsent;
      this.#unsent = new Map();
      this.#sending = true;
      try {
        await this.#send([...message].map(([name, value]) => `${name}=${value}`));
        if (this.#failures > 0) this.#log.info({}, 'notifying systemd works again');
        this.#failures = 0;
      } catch (error) {
        this.#unsent = new Map([...message, ...this.#unsent]);
        this.#retryLater(error);
      }
      this.#sending = false;
    }
  }

  #retryLater(error: unknown): void {
    if (!this.#enabled) return;
    if (this.#failures === 0) {
      this.#log.warn({ error: messageOf(error) }, 'cannot notify systemd; retrying');
    }
    const waitMs = doubled(RETRY, this.#failures++);
    this.#retry = setTimeout(() => {
      this.#retry = undefined;
      void this.#flush();
    }, waitMs).unref();
  }
}

function sendTo(socket: string, assignments: readonly string[], send: SendDatagram): void {
  const result = send(Buffer.from(socket.replace(/^@/, '\0')), Buffer.from(assignments.join('\n')));
  if (result < 0) throw new Error(`cannot send to ${socket}: ${getSystemErrorName(result)}`);
}

/** Never with --no-block: systemd drops a message whose sender has exited before it is read. */
function runSystemdNotify(assignments: readonly string[], env: Environment): Promise<void> {
  return new Promise((resolve, reject) => {
    const child = spawn('systemd-notify', assignments, { env, stdio: 'ignore' });
    const timeout = setTimeout(() => child.kill('SIGKILL'), NOTIFY_TIMEOUT_MS).unref();
    child.unref();
    child.on('error', (error) => {
      clearTimeout(timeout);
      reject(error);
    });
    child.on('exit', (code, signal) => {
      clearTimeout(timeout);
      if (code === 0) resolve();
      else reject(new Error(`systemd-notify ended with ${signal ?? `status ${String(code)}`}`));
    });
  });
}
