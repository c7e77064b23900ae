/** TLS to an API server, trusted and named as client-go would. */
import type { AgentOptions } from 'node:https';
import {
  checkServerIdentity,
  createSecureContext,
  DEFAULT_CIPHERS,
  type SecureContext,
} from 'node:tls';
import { ipVersion } from './address.js';
import type { ApiCredentials } from './credentials.js';

// Verified, unverified and logged in, and one more during a rotation.
const MAX_CONTEXTS = 4;

/** Making one takes milliseconds, so all servers share it. The last used comes last. */
const contexts = new Map<string, SecureContext>();

/** Throws if OpenSSL will not load the certificates or the key. */
export function tlsOptions(identity: ApiCredentials): AgentOptions {
  const { ca, serverName, otherName } = identity;
  return {
    secureContext: contextFor(identity),
    rejectUnauthorized: ca !== undefined,
    // The pool takes a hello that offers nothing for an exec stream.
    ALPNProtocols: ['http/1.1'],
    // The next connection may reach another server, and a resumed session shows no certificate.
    maxCachedSessions: 0,
    // TLS has no way to ask for an IP address by name, but a certificate can list one.
    servername: ipVersion(serverName) ? '' : serverName.replace(/\.$/, ''),
    checkServerIdentity(_host, certificate) {
      const error = checkServerIdentity(serverName, certificate);
      return error && otherName && !checkServerIdentity(otherName, certificate) ? undefined : error;
    },
  };
}

export function isCertificateFailure(code: string | undefined = ''): boolean {
  return /CERT|SIGNATURE|ISSUER|INVALID_(CA|PURPOSE)/.test(code) && !code.startsWith('ERR_SSL');
}

function contextFor({ ca, cert, key }: ApiCredentials): SecureContext {
  const id = [ca, cert, key].join('\0');
  const context =
    contexts.get(id) ??
    createSecureContext({
      // An empty list keeps the public roots, which cost megabytes, out of memory.
      ca: ca ?? [],
      cert,
      key,
      // Go trusts every certificate in the file, root or not, and takes 1,024-bit RSA keys.
      allowPartialTrustChain: true,
      ciphers: `${DEFAULT_CIPHERS}:@SECLEVEL=1`,
    });
  contexts.delete(id);
  const [oldest = ''] = contexts.set(id, context).keys();
  if (contexts.size > MAX_CONTEXTS) contexts.delete(oldest);
  return context;
}
