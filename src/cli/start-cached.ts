/**
 * Starts the packaged `exec` with the bytecode of an earlier run. Node's own compile cache is written
 * before a script runs, and so lacks the functions, whose compiling takes a quarter of the start.
 */
import { createHash } from 'node:crypto';
import {
  closeSync,
  constants,
  fstatSync,
  openSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
  type Stats,
} from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Script } from 'node:vm';
import { cacheDirectory } from '../exec/cache-directory.js';

const CHECKSUM_BYTES = 32;
// The run that wrote it may have needed little of the program, so a later one writes it again.
const RENEW_AFTER_MS = 24 * 3_600_000;

const program = new URL('exec.js', import.meta.url);
const source = readFileSync(program);

/** V8 would run bytecode that is damaged, or was made from another text of the same length. */
function checksumOf(bytecode: Buffer): Buffer {
  const node = process.version + process.arch;
  return createHash('sha256').update(node).update(source).update(bytecode).digest();
}

/** Under `sudo -E` the cache is another user's, and root must not run what is in it. */
function isOwn({ uid }: Stats): boolean {
  return uid === process.geteuid?.();
}

/** Without a cache that works, the start is only slower. */
function withCacheFile<T>(work: (path: string) => T): T | undefined {
  try {
    const directory = cacheDirectory();
    return isOwn(statSync(directory)) ? work(join(directory, 'exec.code')) : undefined;
  } catch {
    return undefined;
  }
}

function load(path: string): { bytecode: Buffer; isOld: boolean } | undefined {
  const fd = openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    const stats = fstatSync(fd);
    if (!stats.isFile() || !isOwn(stats)) return undefined;
    const saved = readFileSync(fd);
    const bytecode = saved.subarray(CHECKSUM_BYTES);
    if (!checksumOf(bytecode).equals(saved.subarray(0, CHECKSUM_BYTES))) return undefined;
    return { bytecode, isOld: Date.now() - stats.mtimeMs > RENEW_AFTER_MS };
  } finally {
    closeSync(fd);
  }
}

/** A command that starts meanwhile may read half of it, and the checksum then refuses that. */
function save(path: string): void {
  const bytecode = script.createCachedData();
  rmSync(path, { force: true });
  writeFileSync(path, Buffer.concat([checksumOf(bytecode), bytecode]), { flag: 'wx', mode: 0o600 });
}

const cache = withCacheFile(load);
const script = new Script(source.toString(), {
  filename: fileURLToPath(program),
  cachedData: cache?.bytecode,
});
if (!cache || cache.isOld || script.cachedDataRejected)
  process.on('exit', () => withCacheFile(save));
const start = script.runInThisContext() as (url: string) => Promise<void>;
start(program.href).catch((error: unknown) => {
  console.error(error);
  process.exit(1);
});
