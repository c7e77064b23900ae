import type { Arguments } from '../config/flags.js';
import type { Settings } from '../config/schema.js';
import {
  environmentLayer,
  fileLayer,
  flagLayer,
  resolveSettings,
  systemdLayer,
} from '../config/settings.js';

export function configFileOf({ flags }: Arguments): string | undefined {
  return flags.get('--config')?.at(-1) ?? process.env.APILB_CONFIG;
}

export async function readSettings(args: Arguments, file = configFileOf(args)): Promise<Settings> {
  const { env } = process;
  const fromFile = file ? [await fileLayer(file)] : [];
  return resolveSettings(
    flagLayer(args.flags),
    environmentLayer(env),
    ...fromFile,
    systemdLayer(env),
  );
}
