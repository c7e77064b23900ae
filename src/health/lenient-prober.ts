import type { ProbeKind, Prober, ProbeResult } from '../pool/types.js';
import { isSameIdentity, type ApiCredentials } from '../values/credentials.js';
import { isUnverified } from './probe-failure.js';
import { ReadyzProber } from './readyz-prober.js';

// Each try costs the server an aborted handshake.
const VERIFY_AGAIN_MS = 60_000;

interface Failure {
  readonly reason: string;
  readonly credentials: ApiCredentials;
  readonly at: number;
  /** Whether it was not the first. By then the other servers have had time to verify. */
  readonly isRepeated: boolean;
}

/**
 * A server that does not verify is refused while another does. When none does, the fault is more
 * likely in apilb's CA, so they are probed unverified and with no credentials, to keep failover.
 */
export class LenientProber implements Prober {
  private readonly strict: Prober;
  private readonly unverified: Prober;
  private readonly outcomes = new Map<string, Failure | 'verified'>();
  private doesWithout = false;

  constructor(
    private readonly credentials: () => ApiCredentials,
    onConnectionLost: (address: string) => void,
    /** Told why no server verifies, when probes begin to do without; and undefined when one does. */
    private readonly onUnverified: (reason: string | undefined) => void,
  ) {
    this.strict = new ReadyzProber(credentials, onConnectionLost);
    const nobody = (): ApiCredentials => ({ serverName: credentials().serverName });
    this.unverified = new ReadyzProber(nobody, onConnectionLost);
  }

  probe(address: string, kind: ProbeKind, done: (result: ProbeResult) => void): () => void {
    if (this.isExcused(address) && !(kind === 'readiness' && this.isDue(address))) {
      return this.unverified.probe(address, kind, done);
    }
    let abandon = this.strict.probe(address, kind, (result) => {
      this.note(address, result);
      if (!isUnverified(result) || !this.isExcused(address)) return done(result);
      // Each server may fail to verify in its own words, and the first says all that matters.
      if (!this.doesWithout) this.onUnverified(result.reason);
      this.doesWithout = true;
      abandon = this.unverified.probe(address, kind, done);
    });
    return () => abandon();
  }

  forget(address: string): void {
    this.strict.forget(address);
    this.unverified.forget(address);
    this.outcomes.delete(address);
  }

  private note(address: string, result: ProbeResult): void {
    const before = this.outcomes.get(address);
    if (isUnverified(result)) {
      const { reason } = result;
      const isRepeated = typeof before === 'object';
      this.outcomes.set(address, {
        reason,
        credentials: this.credentials(),
        at: performance.now(),
        isRepeated,
      });
    } else if (before !== 'verified' && (result.kind === 'ready' || 'status' in result)) {
      this.outcomes.set(address, 'verified');
      for (const known of this.outcomes.keys()) this.unverified.forget(known);
      if (this.doesWithout) this.onUnverified(undefined);
      this.doesWithout = false;
    }
  }

  private isExcused(address: string): boolean {
    const outcome = this.outcomes.get(address);
    if (typeof outcome !== 'object' || !outcome.isRepeated) return false;
    return ![...this.outcomes.values()].includes('verified');
  }

  private isDue(address: string): boolean {
    const outcome = this.outcomes.get(address);
    if (typeof outcome !== 'object') return true;
    const isOld = performance.now() - outcome.at > VERIFY_AGAIN_MS;
    return isOld || !isSameIdentity(outcome.credentials, this.credentials());
  }
}
