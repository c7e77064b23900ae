/** Monogon's rules for who is a node. They take the place of TLS's host-name check. */
import type { KeyObject, X509Certificate } from 'node:crypto';
import { quote } from '../../values/text.js';

const SERVER_AUTH_OID = '1.3.6.1.5.5.7.3.1';
const ID_BYTES = 16;

/** The ID of the node that has this Ed25519 key. */
export function nodeIdOf(publicKey: KeyObject): string {
  const raw = Buffer.from(publicKey.export({ format: 'jwk' }).x ?? '', 'base64url');
  return `metropolis-${raw.toString('hex', 0, ID_BYTES)}`;
}

/** Monogon checks no dates and back-dates nothing, so this is worth a warning and no more. */
export function whyNotCurrent({ validFrom, validTo }: X509Certificate): string | undefined {
  if (Date.now() < Date.parse(validFrom)) return `is not valid until ${validFrom}`;
  return Date.now() > Date.parse(validTo) ? `expired on ${validTo}` : undefined;
}

export function isSignedBy(
  certificate: X509Certificate,
  authorities: readonly X509Certificate[],
): boolean {
  return authorities.some((ca) => certificate.checkIssued(ca) && certificate.verify(ca.publicKey));
}

/** Why a certificate is not a node's in the cluster of one of these CAs; undefined if it is. */
export function whyNotANode(
  certificate: X509Certificate,
  authorities: readonly X509Certificate[],
): string | undefined {
  if (!isSignedBy(certificate, authorities)) return 'is not signed by the cluster CA';
  const { publicKey, subject } = certificate;
  if (certificate.ca) return "is a CA's, not a node's";
  // Despite its name and type, this is the extended key usage, and undefined where there is none.
  if (!(certificate.keyUsage as string[] | undefined)?.includes(SERVER_AUTH_OID)) {
    return "lacks the serverAuth usage, so it is a user's and not a node's";
  }
  if (publicKey.asymmetricKeyType !== 'ed25519') return 'does not have an Ed25519 key';
  const id = nodeIdOf(publicKey);
  const commonName = /^CN=(.*)$/m.exec(subject)?.[1] ?? '';
  if (commonName !== id) {
    return `has the name ${quote(commonName)}, which does not match its key (${id})`;
  }
  if (certificate.checkHost(id, { subject: 'never', wildcards: false }) === undefined) {
    return `lacks the DNS name that matches its key (${id})`;
  }
  return undefined;
}
