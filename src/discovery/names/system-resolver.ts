/**
 * Asks libc for a host's addresses, by way of `getent`. `dns.lookup` cannot be cancelled: while DNS
 * is silent, two names would hold up every other, and the exit of the process too.
 */
import { execFile } from 'node:child_process';
import { lookup } from 'node:dns/promises';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { canonicalIp } from '../../values/address.js';
import { codeOf } from '../../values/errors.js';

const LOOK_UP_WITHIN_MS = 60_000; // libc itself gives up after 10 s for each DNS server
const NOT_FOUND_STATUS = 2;

// Starting a process takes milliseconds, so each has a turn of the event loop to itself.
let lastStart: Promise<unknown> = Promise.resolve();

/** Canonical IP addresses: none if the name does not exist or DNS fails, which look alike. */
export async function systemAddresses(host: string, signal: AbortSignal): Promise<string[]> {
  await (lastStart = lastStart.then(() => nextTurn()));
  signal.throwIfAborted();
  const found = await askGetent(host, signal).catch(async (error: unknown) => {
    if (codeOf(error) !== 'ENOENT') throw error;
    // macOS and some container images have no getent.
    return (await lookup(host, { all: true })).map(({ address }) => address);
  });
  return [...new Set(found.flatMap((text) => canonicalIp(text) ?? []))];
}

function askGetent(host: string, signal: AbortSignal): Promise<string[]> {
  const options = { signal, timeout: LOOK_UP_WITHIN_MS, killSignal: 'SIGKILL' } as const;
  return new Promise((resolve, reject) => {
    execFile('getent', ['ahosts', host], options, (error: Error | null, output) => {
      if (!error) resolve(output.match(/^\S+/gm) ?? []);
      else if ('code' in error && error.code === NOT_FOUND_STATUS) resolve([]);
      else reject(error);
    });
  });
}
