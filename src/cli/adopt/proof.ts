/** Requests made as the kubelet would make them. */
import { X509Certificate } from 'node:crypto';
import { request } from 'node:https';
import type { PeerCertificate } from 'node:tls';
import { formatAddress, ipVersion, type Address } from '../../values/address.js';
import { isCertificateFailure, tlsOptions } from '../../values/api-tls.js';
import type { ApiCredentials } from '../../values/credentials.js';
import { codeOf, messageOf, OperationError } from '../../values/errors.js';

const ANSWER_WITHIN_MS = 10_000; // the kubelet's own limit for a heartbeat
// Every user may read it, and no anonymous one.
const PATH = '/api';

/** The server is dead, cut off or failing, which says nothing against the kubeconfig. */
class UnavailableError extends OperationError {}
class WrongNameError extends OperationError {}

/** Resolves if a server that has this name takes the credentials. */
export function prove(address: Address, name: string, credentials: ApiCredentials): Promise<void> {
  const { token } = credentials;
  const where = formatAddress(address);
  const isIp = ipVersion(name) !== 0;
  const checkName = (_host: string, { raw }: PeerCertificate): Error | undefined => {
    const peer = new X509Certificate(raw);
    // Go ignores the common name.
    if (isIp ? peer.checkIP(name) : peer.checkHost(name, { subject: 'never' })) return undefined;
    return new WrongNameError(`the certificate of ${where} lacks the name ${name}`);
  };
  return new Promise((resolve, reject) => {
    const options = {
      ...address,
      ...tlsOptions({ ...credentials, serverName: name }),
      path: PATH,
      agent: false,
      checkServerIdentity: checkName,
      headers: { 'user-agent': 'apilb', ...(token && { authorization: `Bearer ${token}` }) },
      signal: AbortSignal.timeout(ANSWER_WITHIN_MS),
    };
    const outgoing = request(options, ({ statusCode: status = 0 }) => {
      outgoing.destroy();
      if (status === 200) return resolve();
      const refusal = `${where} refuses the kubelet's credentials (HTTP ${status}); renew them`;
      if (status === 401 || status === 403) return reject(new OperationError(refusal));
      reject(new UnavailableError(`${where} answers HTTP ${status}`));
    });
    outgoing.on('error', (error) => reject(explain(error, where))).end();
  });
}

function explain(error: Error, where: string): Error {
  if (error instanceof WrongNameError) return error;
  const code = codeOf(error) ?? messageOf(error);
  if (!isCertificateFailure(code)) {
    const why = code === 'ABORT_ERR' ? 'timed out' : code;
    return new UnavailableError(`${where} does not answer (${why})`);
  }
  return new OperationError(
    `the certificate of ${where} does not verify (${messageOf(error)}); check the kubeconfig's certificate-authority and this machine's clock`,
  );
}

/** The first of the names that every server has. Servers that are down are passed over. */
export async function findName(
  servers: readonly Address[],
  names: readonly string[],
  credentials: ApiCredentials,
): Promise<{ name: string; passedOver: string[] }> {
  const passedOver: string[] = [];
  let lacking = '';
  for (const name of names) {
    const tries = servers.map((server) => prove(server, name, credentials));
    const errors = await Promise.all(
      tries.map((one) => one.catch((error: unknown) => error as Error)),
    );
    servers = servers.filter((_, index) => !(errors[index] instanceof UnavailableError));
    for (const error of errors) {
      if (error instanceof UnavailableError) passedOver.push(error.message);
      else if (error instanceof WrongNameError) lacking = error.message;
      else if (error) throw error;
    }
    if (servers.length === 0) throw new OperationError(passedOver.join('; '));
    if (!errors.some((error) => error instanceof WrongNameError)) return { name, passedOver };
  }
  throw new OperationError(`${lacking}; give every API server one of: ${names.join(', ')}`);
}
