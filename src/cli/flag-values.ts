/** Values of the flags that belong to one command, and are not settings. */
import type { Arguments } from '../config/flags.js';
import { duration, type Kind } from '../config/kinds.js';
import { InputError, messageOf } from '../values/errors.js';

const TIMEOUT = duration(1, 24 * 3_600_000);

/** The last value that the flag was given. */
export function valueOf<T>(args: Arguments, flag: string, kind: Kind<T>): T | undefined {
  const text = args.flags.get(flag)?.at(-1);
  try {
    return text === undefined ? undefined : kind.read(text.trim(), '.');
  } catch (error) {
    throw new InputError(`${flag}: ${messageOf(error)}`);
  }
}

/** `--timeout` in milliseconds. Alone it is refused, since exit 0 would pass for a finished wait. */
export function timeoutOf(
  args: Arguments,
  waitFlag: string,
  isWaiting: boolean,
): number | undefined {
  const timeoutMs = valueOf(args, '--timeout', TIMEOUT);
  if (timeoutMs !== undefined && !isWaiting) {
    throw new InputError(`--timeout needs ${waitFlag}; add it, or leave --timeout out`);
  }
  return timeoutMs;
}
