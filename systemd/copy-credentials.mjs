/**
 * Usage: copy-credentials.mjs FROM TO
 *
 * Copies a kubeconfig's current context with the certificates, keys and tokens that it names written
 * into it, so one rename replaces them all. On a failure the last copy stays, and systemd tries again.
 */
import { existsSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { currentContext } from '../dist/discovery/kubernetes/kubeconfig-context.js';
import { messageOf } from '../dist/values/errors.js';
import { readTextFile } from '../dist/values/text-file.js';
import { parseYaml } from '../dist/values/yaml.js';

// A rotation is several writes, and systemd reports none that happen while this runs.
const SETTLE_MS = 250;
const PEM_FIELDS = ['certificate-authority', 'client-certificate', 'client-key'];

function selfContained(path) {
  const refuse = (why) => {
    throw new Error(`${path}: ${why}`);
  };
  const config = parseYaml(readTextFile(path), path, { lastKeyWins: true });
  const { cluster, user } = structuredClone(currentContext(config, refuse));
  const read = (name) => readTextFile(resolve(dirname(path), name));
  for (const fields of [cluster ?? {}, user ?? {}]) {
    for (const field of PEM_FIELDS.filter((name) => fields[name])) {
      fields[`${field}-data`] ||= Buffer.from(read(fields[field])).toString('base64');
      delete fields[field];
    }
    if (fields.tokenFile) {
      fields.token = read(fields.tokenFile).trim();
      delete fields.tokenFile;
    }
  }
  const name = 'kubelet';
  const copied = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': name,
    contexts: [{ name, context: { cluster: name, user: name } }],
    clusters: [{ name, cluster }],
    users: [{ name, user }],
  };
  return `${JSON.stringify(copied, null, 2)}\n`;
}

/** Whether the copy changed. */
function copy(from, to) {
  const text = selfContained(from);
  if (existsSync(to) && readFileSync(to, 'utf8') === text) return false;
  writeFileSync(`${to}.new`, text, { mode: 0o640 });
  renameSync(`${to}.new`, to);
  console.log(`copied ${from} to ${to}`);
  return true;
}

const [from, to] = process.argv.slice(2);
try {
  if (to === undefined) throw new Error('usage: copy-credentials.mjs FROM TO');
  do await delay(SETTLE_MS);
  while (existsSync(from) && copy(from, to));
  if (!existsSync(from)) {
    // A node that has been reset must not keep its key here.
    rmSync(to, { force: true });
    console.log(`${from} does not exist yet; nothing to copy`);
  }
} catch (error) {
  console.error(`cannot copy the credentials: ${messageOf(error)}`);
  process.exitCode = 1;
}
