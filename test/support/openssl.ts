import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';

export interface Issued {
  readonly path: string;
  readonly cert: string;
  readonly key: string;
}

export const CA = ['basicConstraints=critical,CA:TRUE', 'keyUsage=critical,keyCertSign'];
export const leaf = (names?: string) => [
  'basicConstraints=CA:FALSE',
  ...(names ? [`subjectAltName=${names}`] : []),
];
export const KEYS = {
  ec: ['ec', '-pkeyopt', 'ec_paramgen_curve:P-256'],
  ed25519: ['ed25519'],
  'rsa-1024': ['rsa:1024'],
};

/** Makes certificates as an operator's own PKI would. With no issuer, one signs itself. */
export function opensslIn(directory: string) {
  let count = 0;
  return (subject: string, extensions: string[], issuer?: Issued, key = KEYS.ec): Issued => {
    const path = join(directory, `pki-${++count}`);
    execFileSync(
      'openssl',
      [
        ...['req', '-x509', '-config', '/dev/null', '-nodes', '-days', '2', '-subj', subject],
        ...['-newkey', ...key, '-keyout', `${path}.key`, '-out', `${path}.crt`],
        ...(issuer ? ['-CA', `${issuer.path}.crt`, '-CAkey', `${issuer.path}.key`] : []),
        ...extensions.flatMap((extension) => ['-addext', extension]),
      ],
      { stdio: 'pipe' },
    );
    return {
      path,
      cert: readFileSync(`${path}.crt`, 'utf8'),
      key: readFileSync(`${path}.key`, 'utf8'),
    };
  };
}
