import { existsSync } from 'node:fs';
import { Credentials } from '../balancer/credentials.js';
import { checkConsistency, hasSource } from '../config/consistency.js';
import type { Arguments } from '../config/flags.js';
import type { Settings } from '../config/schema.js';
import { unknownVariables } from '../config/settings.js';
import { StateFile } from '../host/state-file.js';
import { loadRelay } from '../proxy/load-relay.js';
import { InputError } from '../values/errors.js';
import { SILENT_LOG } from '../values/log.js';
import { checkMachine } from './check/machine.js';
import { checkPolicyFile } from './check/policy-file.js';
import { Report } from './check/report.js';
import { Survey } from './check/survey.js';
import { configFileOf, readSettings } from './read-settings.js';

// Where the packages have them. systemd tells only the service itself.
const INSTALLED_CONFIG = '/etc/apilb/config.yaml';
const INSTALLED_STATE = '/var/lib/apilb';

/** Binds nothing and writes nothing, so it is safe beside a running balancer. */
export async function check(args: Arguments): Promise<number> {
  const report = new Report(args.isOn('--json'));
  try {
    const policy = args.flags.get('--policy')?.at(-1);
    if (policy === undefined) await checkNode(args, report);
    else checkPolicyFile(policy, (await readSettings(args)).apiserverPort, report);
  } catch (error) {
    if (!(error instanceof InputError) || !args.isOn('--json')) throw error;
    report.add('FAIL', 'settings', error.message);
    report.end();
    return 2;
  }
  return report.end();
}

async function checkNode(args: Arguments, report: Report): Promise<void> {
  const { settings, file } = await findSettings(args);
  checkConsistency(settings);
  await loadRelay(settings.relay);
  const credentials = await Credentials.load(settings);
  if (credentials.problems.length > 0) throw new InputError(credentials.problems.join('; '));

  for (const warning of unknownVariables(process.env)) report.add('warn', 'environment', warning);
  report.add(
    'ok',
    'settings',
    file === configFileOf(args) ? 'valid' : `valid, from ${INSTALLED_CONFIG}`,
  );
  for (const limitation of credentials.limitations) report.add('warn', 'limitation', limitation);
  checkMachine(settings, report);
  if (args.isOn('--config-only')) return;

  const warn = (_: unknown, message: string): void => report.add('warn', 'state', message);
  const stateDir = settings.stateDir ?? (file === INSTALLED_CONFIG ? INSTALLED_STATE : undefined);
  const stateFile = stateDir ? new StateFile(stateDir, { ...SILENT_LOG, warn }) : undefined;
  const saved = stateFile?.load(await credentials.clusterKeys());
  await new Survey(settings, credentials, saved, report).run();
}

/** With no file and no source given, it is the installed service that is meant. */
async function findSettings(args: Arguments): Promise<{ settings: Settings; file?: string }> {
  const file = configFileOf(args);
  const settings = await readSettings(args);
  if (file || hasSource(settings) || !existsSync(INSTALLED_CONFIG)) return { settings, file };
  return { settings: await readSettings(args, INSTALLED_CONFIG), file: INSTALLED_CONFIG };
}
