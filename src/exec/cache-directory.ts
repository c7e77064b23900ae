import { homedir } from 'node:os';
import { join } from 'node:path';

/** Where `exec` keeps what makes its next run quicker. All of it is safe to delete. */
export function cacheDirectory(): string {
  return join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'apilb');
}
