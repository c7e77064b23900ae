import type { Arguments } from '../config/flags.js';
import type { Settings } from '../config/schema.js';
import {
  environmentLayer,
  fileLayer,
  flagLayer,
  resolveSettings,
  systemdLayer,
  type Layer,
} from '../config/settings.js';
import type { Address } from '../values/address.js';

export function configFileOf({ flags }: Arguments): string | undefined {
  return flags.get('--config')?.at(-1) ?? process.env.APILB_CONFIG;
}

/** Strongest first. */
export function layersOf(args: Arguments, file: Layer = new Map()): Layer[] {
  const { env } = process;
  return [flagLayer(args.flags), environmentLayer(env), file, systemdLayer(env)];
}

export async function readSettings(args: Arguments, file = configFileOf(args)): Promise<Settings> {
  return resolveSettings(...layersOf(args, file ? await fileLayer(file) : undefined));
}

/** For a command that only looks for a running apilb. A bad config file may be why it is asked. */
export async function readSetting(args: Arguments, flag: string): Promise<Settings> {
  return args.flags.has(flag) ? resolveSettings(...layersOf(args)) : readSettings(args);
}

/** Where the running apilb answers. Undefined if `admin` is off. */
export async function adminOf(args: Arguments): Promise<Address | undefined> {
  return (await readSetting(args, '--admin')).admin;
}
