import { existsSync, type Stats } from 'node:fs';
import { open, realpath, rename, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import { messageOf, OperationError } from '../../values/errors.js';

export type Ownership = Pick<Stats, 'mode' | 'uid' | 'gid'>;

/** After a kill or a power cut, the file is the old one or the new one, whole. A link stays one. */
export async function replaceFile(
  path: string,
  content: string | Buffer,
  { mode, uid, gid }: Ownership,
): Promise<void> {
  const target = existsSync(path) ? await realpath(path) : path;
  const staged = `${target}.apilb-new`;
  try {
    await rm(staged, { force: true });
    const file = await open(staged, 'wx', 0o600);
    try {
      await file.writeFile(content);
      await file.chown(uid, gid);
      await file.chmod(mode);
      await file.sync();
    } finally {
      await file.close();
    }
    await rename(staged, target);
    const directory = await open(dirname(target));
    await directory.sync().finally(() => directory.close());
  } catch (error) {
    await rm(staged, { force: true }).catch(() => undefined);
    const fix = 'run this as root, with room on the disk';
    throw new OperationError(`cannot write ${path} (${messageOf(error)}); ${fix}`);
  }
}
