/** The settings that `adopt` is asked to write or remove. */
import type { Arguments } from '../config/flags.js';
import { flagOf, SCHEMA, type Key } from '../config/schema.js';
import { flagLayer, objectLayer } from '../config/settings.js';
import { SOCKET } from '../node/installation.js';
import type { Request } from '../node/wanted.js';
import { InputError } from '../values/errors.js';

const OWNED_BY_UNITS: Partial<Record<Key, string>> = {
  listen: `${SOCKET} holds the address; set ListenStream= with systemctl edit ${SOCKET}`,
};

export function requestOf({ flags }: Arguments): Request {
  const set = flagLayer(flags);
  for (const key of set.keys()) {
    const why = OWNED_BY_UNITS[key];
    if (why) throw new InputError(`${flagOf(key)} cannot go in the config file, since ${why}`);
    // As from "$A,$B", with neither variable set.
    if (SCHEMA[key].isList && /^[\s,]*$/.test(flags.get(flagOf(key))?.join() ?? ''))
      throw new InputError(`${flagOf(key)} lists nothing; give a value, or use --unset ${key}`);
  }
  const names = (flags.get('--unset') ?? []).flatMap((text) => text.match(/[^\s,]+/g) ?? []);
  const unset = names.flatMap((name) => [...objectLayer({ [name]: true }, '--unset', '.').keys()]);
  const both = unset.find((key) => set.has(key));
  if (both) throw new InputError(`${flagOf(both)} is in --unset too; leave one of them out`);
  return { set, unset: [...new Set(unset)] };
}
