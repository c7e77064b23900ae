import { canonicalIp } from './address.js';
import { InputError } from './errors.js';
import { quote } from './text.js';

/** One term of `--prefer`, in its one spelling. */
export function parsePreference(text: string): string {
  const word = text.toLowerCase();
  if (['local', 'subnet', 'near'].includes(word)) return word;
  if (/^zone:[\w.-]{1,63}$/.test(word)) return `zone:${text.slice('zone:'.length)}`;
  const [, host = '', bits = ''] = /^([^/%]+)\/(\d{1,3})$/.exec(word) ?? [];
  const ip = canonicalIp(host);
  if (ip && Number(bits) <= (ip.includes(':') ? 128 : 32)) return `${ip}/${Number(bits)}`;
  throw new InputError(
    `${quote(text)} is not a preference; give local, subnet, near, zone:NAME or a network such as 192.0.2.0/24`,
  );
}
