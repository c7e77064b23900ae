/**
 * Starts the packaged `exec` with the bytecode of an earlier run. Node's own compile cache is written
 * before a script runs, and so lacks the functions, whose compiling takes a quarter of the start.
 */
import { createHash } from 'node:crypto';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Script } from 'node:vm';
import { cacheDirectory } from '../exec/cache-directory.js';

const CHECKSUM_BYTES = 32;
// The run that wrote it may have needed little of the program, so a later one adds to it.
const RENEW_AFTER_MS = 24 * 3_600_000;

// Node then reads its root certificates in another thread, and the first probe need not wait for that.
process.getBuiltinModule('node:tls');

const program = new URL('exec.js', import.meta.url);
const source = readFileSync(program);

/** V8 runs bytecode that is damaged, or was made from another text of the same length. */
function checksumOf(bytecode: Buffer): Buffer {
  const node = process.version + process.arch;
  return createHash('sha256').update(node).update(source).update(bytecode).digest();
}

/** Under `sudo -E` the cache is another user's, and root must not run what is in it. */
function withOwnFile<T>(work: (path: string) => T): T | undefined {
  try {
    const directory = cacheDirectory();
    if (statSync(directory).uid !== process.geteuid?.()) return undefined;
    return work(join(directory, 'exec.code'));
  } catch {
    return undefined;
  }
}

function load(path: string): { bytecode: Buffer; isOld: boolean } | undefined {
  const saved = readFileSync(path);
  const bytecode = saved.subarray(CHECKSUM_BYTES);
  if (!checksumOf(bytecode).equals(saved.subarray(0, CHECKSUM_BYTES))) return undefined;
  return { bytecode, isOld: Date.now() - statSync(path).mtimeMs > RENEW_AFTER_MS };
}

/** A command that starts meanwhile may read half of it, and the checksum then refuses that. */
function save(path: string): void {
  const bytecode = script.createCachedData();
  writeFileSync(path, Buffer.concat([checksumOf(bytecode), bytecode]), { mode: 0o600 });
}

const cache = withOwnFile(load);
const script = new Script(source.toString(), {
  filename: fileURLToPath(program),
  cachedData: cache?.bytecode,
});
if (!cache || cache.isOld || script.cachedDataRejected) process.on('exit', () => withOwnFile(save));
void (script.runInThisContext() as (url: string) => Promise<void>)(program.href);
