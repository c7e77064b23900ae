import { constants, openSync, writeSync } from 'node:fs';
import { Writable } from 'node:stream';
import { codeOf } from '../values/errors.js';

const RETRY_MS = 20; // too short for a reader to notice

/**
 * The terminal on standard output, as a stream that never waits. Node's own does, so Ctrl-S or a
 * stalled ssh session would stop all traffic. Undefined if this user may not open the terminal.
 */
export function reopenTerminal(): Writable | undefined {
  let descriptor: number;
  try {
    const { O_WRONLY, O_NONBLOCK, O_NOCTTY } = constants;
    descriptor = openSync('/proc/self/fd/1', O_WRONLY | O_NONBLOCK | O_NOCTTY);
  } catch {
    return undefined;
  }
  const write = (bytes: Buffer, done: (error?: Error) => void): void => {
    let written = 0;
    try {
      written = writeSync(descriptor, bytes);
    } catch (error) {
      if (codeOf(error) !== 'EAGAIN') return done(error as Error);
    }
    if (written === bytes.length) done();
    else setTimeout(write, RETRY_MS, bytes.subarray(written), done);
  };
  const stream = new Writable({ write: (bytes: Buffer, _encoding, done) => write(bytes, done) });
  // Each write's own callback hears of it.
  return stream.on('error', () => undefined);
}
