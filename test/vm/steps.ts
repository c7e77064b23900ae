import { setTimeout as delay } from 'node:timers/promises';
import { eventually } from '../support/eventually.js';

const PATIENCE_MS = 180_000;
const POLL_MS = 500; // each try is a process in the guest, or a handshake with a server

export function until<T>(check: () => Promise<T>, limitMs = PATIENCE_MS): Promise<T> {
  return eventually(() => delay(POLL_MS).then(check), limitMs);
}

/** A limit was missed, and the node is fit for the next step. */
export class MissedLimit extends Error {}

/** Runs one named part of a long test, and prints how it went. `body` may return a figure. */
export async function step(name: string, body: () => Promise<string | void>): Promise<void> {
  const began = performance.now();
  try {
    const figure = await body();
    const seconds = ((performance.now() - began) / 1000).toFixed(0);
    console.log(`ok (${seconds} s) ${name}${figure ? `: ${figure}` : ''}`);
  } catch (error) {
    console.log(`FAILED ${name}${error instanceof MissedLimit ? `: ${error.message}` : ''}`);
    if (!(error instanceof MissedLimit)) throw error;
    process.exitCode = 1;
  }
}

export function requireRoot(why: string): void {
  if (process.getuid?.() === 0) return;
  console.error(`Run this as root: ${why}.`);
  process.exit(2);
}
