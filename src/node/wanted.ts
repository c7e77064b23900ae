/** The settings that the service is to have: its file, with the command line laid over it. */
import { isDeepStrictEqual } from 'node:util';
import { KEYS, type Key, type Settings } from '../config/schema.js';
import { fileLayer, resolveSettings, type Layer } from '../config/settings.js';
import { asWritten } from '../config/written.js';
import { bytesOf } from './files.js';

/** What the command line asks for. */
export interface Request {
  readonly set: Layer;
  readonly unset: readonly Key[];
}

export interface Wanted {
  /** The file before the checks, so that an edit that is made meanwhile is not overwritten. */
  readonly bytes: Buffer | undefined;
  readonly file: Layer;
  readonly settings: Settings;
  readonly set: readonly Key[];
  readonly unset: readonly Key[];
}

/** No variable of this shell counts, since none reaches the service. */
export async function readWanted(path: string, { set, unset }: Request): Promise<Wanted> {
  const bytes = bytesOf(path);
  const file: Layer = bytes ? await fileLayer(path) : new Map();
  const kept = new Map([...file].filter(([key]) => !unset.includes(key)));
  return { bytes, file, settings: resolveSettings(set, kept), set: [...set.keys()], unset };
}

/** The keys that the command line names. */
export function keysOf({ set, unset }: Wanted): Key[] {
  return KEYS.filter((key) => set.includes(key) || unset.includes(key));
}

/** Whether the user has given the key a value, even `off`. */
export function isChosen({ file, set, unset }: Wanted, key: Key): boolean {
  return set.includes(key) || (file.has(key) && !unset.includes(key));
}

/** Whether the file gives the key the value that it has in these settings, however it spells it. */
export function says(file: Layer, key: Key, settings: Settings): boolean {
  try {
    const found = resolveSettings(new Map([...file].filter(([one]) => one === key)));
    return file.has(key) && isDeepStrictEqual(asWritten(found)[key], asWritten(settings)[key]);
  } catch {
    // The value that is being replaced may be a bad one.
    return false;
  }
}

/** The keys whose value the command line changes. */
export function changedKeys({ file, set, unset, settings }: Wanted): Key[] {
  return [
    ...set.filter((key) => !says(file, key, settings)),
    ...unset.filter((key) => file.has(key)),
  ];
}
