/** Keeps every backend's health current, and announces each change. */
import type { Backend } from '../backend.js';
import type { PoolSettings, Surroundings } from '../surroundings.js';
import { FIRST_PROBE_GAP_MS, PROBE_LIMIT_MS, UNUSED_INTERVAL_FACTOR } from '../timings.js';
import type { Turn } from '../turn.js';
import { takeResult } from './answers.js';
import { Evidence, type Verdict } from './evidence.js';
import { fireTimers, nextTimerAt } from './timers.js';
import { BlindWarning, HiddenReadinessWarning } from './warnings.js';

const UNCHECKED: Verdict = { health: 'ready', reason: 'health checks are off' };
const UNPROBED: Verdict = { health: 'unknown', reason: 'not probed while a member is ready' };
// More than any usual control plane, so that only a crowd waits.
const FIRST_PROBES_AT_ONCE = 8;

/** Formers are probed only when they may be needed. */
export function isProbed(
  backend: Backend,
  backends: readonly Backend[],
  { health }: PoolSettings,
): boolean {
  if (health === 'none') return false;
  if (backend.membership !== 'former' || backend.connections.size > 0) return true;
  return !backends.some(
    (other) => other.membership === 'member' && ['ready', 'unknown'].includes(other.health),
  );
}

export interface WatchHost {
  /** Runs this at the start of a new turn. */
  takeTurn(news: (turn: Turn) => void): void;
  healthChanged(): void;
  /** Whether this node has clients on it, or would send the next one there. */
  isInUse(backend: Backend): boolean;
}

export class HealthWatch {
  private readonly hiddenReadiness = new HiddenReadinessWarning();
  private readonly blind = new BlindWarning();
  /** The earliest time for the next backend's first probe. */
  private firstProbeAt = -Infinity;

  constructor(
    private readonly world: Surroundings,
    private readonly host: WatchHost,
  ) {}

  readonly newEvidence = (backend: Backend): Evidence => {
    const evidence = new Evidence((probe) =>
      this.world.prober.probe(backend.address, probe.kind, (result) =>
        this.host.takeTurn((turn) => {
          const hasClients = backend.connections.size > 0;
          const factor = this.host.isInUse(backend) ? 1 : UNUSED_INTERVAL_FACTOR;
          const intervalMs = factor * turn.settings.healthInterval;
          takeResult(evidence, probe, result, { hasClients, intervalMs }, turn);
        }),
      ),
    );
    return evidence;
  };

  advance(backends: readonly Backend[], turn: Turn): void {
    const limitMs = probeLimitMs(backends, turn);
    // Whether formers are probed depends on how the others are, so they come last.
    for (const formers of [false, true]) {
      for (const backend of backends) {
        if ((backend.membership === 'former') !== formers) continue;
        if (isProbed(backend, backends, turn.settings)) this.probe(backend, limitMs, turn);
        else this.leaveAlone(backend, turn);
      }
    }
    this.blind.advance(backends, turn);
  }

  /** Comes after the other rules, which may ask for probes. Returns when to look again. */
  conclude(backends: readonly Backend[], turn: Turn): number {
    const limitMs = probeLimitMs(backends, turn);
    let deadline = this.hiddenReadiness.advance(backends, turn);
    for (const backend of backends) {
      if (!isProbed(backend, backends, turn.settings)) continue;
      const { evidence } = backend;
      const next = evidence.probes.hasBegun
        ? nextTimerAt(evidence, turn, limitMs)
        : this.firstProbeAt;
      deadline = Math.min(deadline, next);
    }
    return deadline;
  }

  forget(backend: Backend): void {
    backend.evidence.probes.abandonUpTo(Infinity);
    backend.startAfresh(this.newEvidence(backend));
    this.world.prober.forget(backend.address);
  }

  private probe(backend: Backend, limitMs: number, turn: Turn): void {
    const { evidence } = backend;
    if (evidence.probes.hasBegun || this.admitFirstProbe(turn.now))
      fireTimers(evidence, turn, limitMs);
    this.announce(backend, evidence.verdict(turn.now), turn);
  }

  private leaveAlone(backend: Backend, turn: Turn): void {
    if (backend.evidence.probes.hasBegun) this.forget(backend);
    this.announce(backend, turn.settings.health === 'none' ? UNCHECKED : UNPROBED, turn);
  }

  private admitFirstProbe(now: number): boolean {
    if (now < this.firstProbeAt) return false;
    const earliest = now - (FIRST_PROBES_AT_ONCE - 1) * FIRST_PROBE_GAP_MS;
    this.firstProbeAt = Math.max(this.firstProbeAt, earliest) + FIRST_PROBE_GAP_MS;
    return true;
  }

  announce(backend: Backend, verdict: Verdict, turn: Turn): void {
    const { health, reason } = verdict;
    if (health === backend.health && reason === backend.reason) return;
    backend.announce(verdict, this.world.wallNow());
    this.host.healthChanged();
    if (health !== 'unknown')
      turn.emit({ type: 'health', address: backend.address, health, reason });
  }
}

/** When one server is slow the others may be too, and giving up a probe only adds a handshake. */
function probeLimitMs(backends: readonly Backend[], turn: Turn): number {
  let limitMs = PROBE_LIMIT_MS;
  for (const { evidence } of backends) limitMs = Math.max(limitMs, 2 * evidence.stallMs(turn));
  return limitMs;
}
