/** Keeps every backend's health current, and announces each change. */
import { jittered } from '../../values/backoff.js';
import type { Backend } from '../backend.js';
import { timesRequests, type Surroundings } from '../surroundings.js';
import { CLOCK_READ_MS, PROBE_LIMIT_MS } from '../timings.js';
import type { Turn } from '../turn.js';
import type { HealthMode, ProbeResult, Verdict } from '../types.js';
import { takeCheck, takeTime } from './answers.js';
import { Evidence } from './evidence.js';
import type { Heartbeat } from './heartbeat.js';
import { recheckMs, stateNeeds } from './needs.js';
import { Probes, type Probe } from './probes.js';
import { runTimers } from './timers.js';
import { findFaults, verdictOn } from './verdict.js';
import { Warnings } from './warnings.js';

const UNCHECKED: Verdict = { health: 'ready', reason: 'health checks are off' };
const UNPROBED: Verdict = { health: 'unknown', reason: 'not probed while a member is ready' };
const OWN: Verdict = {
  health: 'down',
  reason: "this machine has its address, so it is apilb's own listener",
};
// A usual control plane, so that only a crowd waits. Their handshakes hold up traffic.
const FIRST_PROBES_AT_ONCE = 5;
// How many times less often a server is checked that this node has no use for. The server closes a
// connection that is idle for 90 s.
const UNUSED_FACTOR = 7;

/** Formers are probed only when they may be needed. */
export function isProbed(backend: Backend, all: readonly Backend[], mode: HealthMode): boolean {
  if (mode === 'none' || backend.isOwn) return false;
  if (backend.membership !== 'former' || backend.connections.size > 0) return true;
  const members = all.filter(({ membership }) => membership === 'member');
  return !members.some(({ health }) => health === 'ready' || health === 'unknown');
}

export interface WatchHost {
  /** Runs this at the start of a new turn. */
  takeTurn(news: (turn: Turn) => void): void;
  healthChanged(): void;
  /** Whether this node has clients on it, or would send the next one there. */
  isInUse(backend: Backend): boolean;
}

export class HealthWatch {
  private readonly warnings = new Warnings();

  constructor(
    private readonly world: Surroundings,
    private readonly heartbeat: Heartbeat,
    private readonly host: WatchHost,
  ) {}

  readonly newEvidence = (backend: Backend): Evidence => {
    const send = (probe: Probe): (() => void) =>
      this.world.prober.probe(
        backend.address,
        probe.kind,
        (result) => this.host.takeTurn((turn) => this.take(backend, probe, result, turn)),
        () => this.host.takeTurn(({ now }) => (probe.connectedAt ??= now)),
      );
    return new Evidence(new Probes(send));
  };

  advance(backends: readonly Backend[], turn: Turn): void {
    const { now, settings } = turn;
    const limitMs = probeLimitMs(backends, turn);
    // Whether formers are probed depends on how the others are, so they come last.
    const rank = (backend: Backend): number => Number(backend.membership === 'former');
    for (const backend of backends.toSorted((a, b) => rank(a) - rank(b))) {
      const { evidence } = backend;
      if (isProbed(backend, backends, settings.health)) {
        for (const speed of [evidence.reads, evidence.writes])
          if (!timesRequests(settings)) speed.forget(now);
        evidence.readiness.review();
        runTimers(evidence, turn, limitMs, (time) => now >= time);
        this.judge(backend, turn);
      } else {
        if (evidence.probes.hasBegun) this.forget(backend);
        const unprobed = settings.health === 'none' ? UNCHECKED : UNPROBED;
        this.announce(backend, backend.isOwn ? OWN : unprobed, turn);
      }
    }
    this.warnings.advance(backends, turn);
  }

  /** Comes after the other rules. It sends the probes that they need, and sets the timers. */
  conclude(backends: readonly Backend[], turn: Turn): void {
    const limitMs = probeLimitMs(backends, turn);
    // A crowd is taken no faster than this machine gets through its handshakes.
    let room = FIRST_PROBES_AT_ONCE - backends.filter(awaitsFirstAnswer).length;
    for (const backend of backends) {
      const { evidence } = backend;
      const { life, probes } = evidence;
      if (!isProbed(backend, backends, turn.settings.health)) continue;
      if (!probes.hasBegun && room-- <= 0) continue;
      stateNeeds(backend, turn);
      probes.sendDue(turn);
      if (life.doubt && !life.isSilent) turn.wakeBy(turn.now + CLOCK_READ_MS);
      runTimers(evidence, turn, limitMs, (time) => {
        turn.wakeBy(time);
        return false; // The rules have run, so even one that is due fires only in the next turn.
      });
    }
  }

  judge(backend: Backend, turn: Turn): void {
    findFaults(backend.evidence, turn);
    this.announce(backend, verdictOn(backend.evidence, turn), turn);
  }

  forget(backend: Backend): void {
    backend.evidence.probes.abandonUpTo(Infinity);
    backend.startAfresh(this.newEvidence(backend));
    this.world.prober.forget(backend.address);
  }

  private take(backend: Backend, probe: Probe, result: ProbeResult, turn: Turn): void {
    const { evidence, connections } = backend;
    const { kind } = probe;
    if (!evidence.probes.finish(probe)) return;
    const factor = this.host.isInUse(backend) ? 1 : UNUSED_FACTOR;
    const usualMs = factor * turn.settings.healthInterval;
    const timedMs = connections.size > 0 ? this.heartbeat.untilCheckMs(usualMs, turn) : undefined;
    const routineMs = timedMs ?? jittered(usualMs, turn.random);
    if (kind === 'readiness' || kind === 'life') takeCheck(evidence, probe, result, turn);
    else if (kind !== 'lease') takeTime(evidence, probe, result, turn);
    // A life probe that is turned away says as much as a check would.
    const isTurnedAway = kind === 'life' && ['refused', 'unreachable'].includes(result.kind);
    if (kind === 'readiness' || isTurnedAway) {
      findFaults(evidence, turn);
      // While new connections fail, good checks on the kept one must not restart the back-off.
      evidence.pace.answered(evidence.life.refusal ? 'refused' : result.kind, turn.now);
      evidence.pace.checkBy(turn.now + Math.min(routineMs, recheckMs(backend, result, turn)));
    }
    this.heartbeat.heard(backend, probe, result, turn);
  }

  private announce(backend: Backend, verdict: Verdict, turn: Turn): void {
    const { health, reason } = verdict;
    if (health === backend.health && reason === backend.reason) return;
    backend.announce(verdict, this.world.wallNow());
    this.host.healthChanged();
    if (health !== 'unknown')
      turn.emit({ type: 'health', address: backend.address, health, reason });
  }
}

const awaitsFirstAnswer = ({ health, evidence }: Backend): boolean =>
  health === 'unknown' && evidence.probes.oldestSentAt < Infinity;

/** When one server is slow the others may be too, and giving up a probe only adds a handshake. */
function probeLimitMs(backends: readonly Backend[], turn: Turn): number {
  return Math.max(PROBE_LIMIT_MS, ...backends.map(({ evidence }) => 2 * evidence.stallMs(turn)));
}
