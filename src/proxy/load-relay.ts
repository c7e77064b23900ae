import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { InputError, messageOf } from '../values/errors.js';
import type { NativeModule, ProcessCalls } from './native-module.js';
import type { Relay, RelayName } from './relay.js';

const PACKAGE_ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const NATIVE_MODULE = `${PACKAGE_ROOT}build/relay.node`;

/** It holds a descriptor until the process ends, so there is only one. */
let nativeRelay: Relay | undefined;

/** Loads only the relay that is asked for. */
export async function loadRelay(name: RelayName): Promise<Relay> {
  if (name === 'net') return (await import('./net-relay.js')).netRelay;
  const { createNativeRelay } = await import('./native-relay.js');
  return (nativeRelay ??= createNativeRelay(loadNativeModule()));
}

/** None where the native module is not built. The packages and the image have it. */
export function processCalls(): Partial<ProcessCalls> {
  try {
    return loadNativeModule();
  } catch {
    return {};
  }
}

function loadNativeModule(): NativeModule {
  try {
    return createRequire(import.meta.url)(NATIVE_MODULE) as NativeModule;
  } catch (error) {
    const why = existsSync(NATIVE_MODULE) ? `does not load (${messageOf(error)})` : 'is not built';
    throw new InputError(
      `--relay native ${why}; run "npm run build:native" in ${PACKAGE_ROOT} (it needs Linux and a C compiler), or use --relay net`,
    );
  }
}
