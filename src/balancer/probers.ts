import type { HealthMode, ProbeKind, Prober, ProbeResult } from '../pool/types.js';
import type { ApiCredentials } from '../values/credentials.js';
import type { Histogram } from '../values/histogram.js';
import { MODULES } from './modules.js';

export async function loadProber(
  mode: HealthMode,
  credentials: () => ApiCredentials,
  onConnectionLost: (address: string) => void,
  onUnverified: (reason: string | undefined) => void,
): Promise<Prober> {
  if (mode !== 'readyz') return (await MODULES.tcpProber()).tcpProber;
  const { LenientProber } = await MODULES.readyzProber();
  return new LenientProber(credentials, onConnectionLost, onUnverified);
}

/** Times the probes, lets a reload change what runs them, and lets a start hold them back. */
export class TimedProber implements Prober {
  current: Prober | undefined;
  private readonly lastUsed = new Map<string, Prober>();
  /** The probes that have yet to go out, while they are held. */
  private held: Set<() => void> | undefined;

  constructor(private readonly durations: Histogram) {}

  /** No probe goes out before `time` has come. */
  async holdUntil(time: Promise<void>): Promise<void> {
    const held = (this.held = new Set<() => void>());
    await time;
    this.held = undefined;
    for (const send of held) send();
  }

  probe(address: string, kind: ProbeKind, done: (result: ProbeResult) => void): () => void {
    const send = (): void => void (abandon = this.send(address, kind, done));
    const { held } = this;
    let abandon = (): void => void held?.delete(send);
    if (held) held.add(send);
    else send();
    return () => abandon();
  }

  forget(address: string): void {
    this.lastUsed.get(address)?.forget(address);
    this.lastUsed.delete(address);
  }

  private send(address: string, kind: ProbeKind, done: (result: ProbeResult) => void): () => void {
    if (!this.current) throw new Error('a probe was asked for before the prober was loaded');
    const sentAt = performance.now();
    this.lastUsed.set(address, this.current);
    return this.current.probe(address, kind, (result) => {
      if (kind !== 'request') this.durations.observeMs(performance.now() - sentAt);
      done(result);
    });
  }
}
