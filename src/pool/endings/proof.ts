/** What a cut of a server's connections rests on: grounds against it, and proof of a better one. */
import type { Backend, Connection } from '../backend.js';
import { PROOF_FRESH_MS } from '../timings.js';
import type { Turn } from '../turn.js';
import type { CutReason } from '../types.js';

const SLOWER_BY = 3;
// All the others in a control plane of five. A longer list would only add load.
const MAX_ASKED = 4;

export interface Grounds {
  readonly kind: 'silent' | 'unready' | 'slow' | 'flapping' | 'refusing';
  /** Only a probe of another backend that was sent from this time on proves anything. */
  readonly proofFrom: number;
}

export const CUT_REASONS: Readonly<Record<Grounds['kind'], CutReason>> = {
  silent: 'down',
  refusing: 'down',
  unready: 'unready',
  slow: 'slow',
  flapping: 'flapping',
};

export function groundsAgainst({ evidence }: Backend, turn: Turn): Grounds | undefined {
  const { standing, life, readiness, speed, flapping, admission } = evidence;
  if (!standing.outage) return undefined;
  if (life.name === 'silent') return { kind: 'silent', proofFrom: life.doubt?.raisedAt ?? 0 };
  if (speed.name === 'slow') return { kind: 'slow', proofFrom: speed.slowness?.shownAt ?? 0 };
  if (readiness.comparableFrom !== undefined) {
    return { kind: 'unready', proofFrom: readiness.comparableFrom };
  }
  if (flapping.name === 'flapping')
    return { kind: 'flapping', proofFrom: flapping.relapsedAt ?? 0 };
  if (life.name !== 'refusing' && admission.name !== 'closed') return undefined;
  return { kind: 'refusing', proofFrom: turn.now - turn.settings.stallTimeout };
}

/** For each of the server's connections, from when the grounds apply to it. */
export function brokenAt(
  backend: Backend,
  { kind }: Grounds,
  turn: Turn,
): (connection: Connection) => number {
  const { evidence } = backend;
  // Bytes on any connection show that the server lives, whatever has become of the probes.
  const isHeard = (): boolean =>
    [...backend.connections].some((connection) => {
      const { received, sinceReceivedMs } = connection.activity();
      return received > 0 && turn.now - sinceReceivedMs > (evidence.life.redialedAt ?? 0);
    });
  if (kind !== 'refusing' && !(kind === 'silent' && isHeard())) return () => turn.now;
  return (connection) => (connection.waitingSince() ?? Infinity) + evidence.stallMs(turn);
}

/** Has the likeliest of the other backends probed, unless they have been since that time. */
export function askOthers(others: readonly Backend[], since: number): void {
  const likeliest = others.toSorted((a, b) => Number(b.isUsable) - Number(a.isUsable));
  for (const { evidence } of likeliest.slice(0, MAX_ASKED)) evidence.probes.askSince(since);
}

export function askForProof(others: readonly Backend[], grounds: Grounds, { now }: Turn): void {
  const since = Math.max(grounds.proofFrom, now - PROOF_FRESH_MS);
  if (grounds.kind === 'silent') return askOthers(others, since);
  // One that is failing too has its own probe to come. In a shared fault the whole fleet would ask.
  const usable = others.filter((other) => other.isUsable && !other.evidence.readiness.failure);
  if (grounds.kind !== 'slow') return askOthers(usable, since);
  // A real request is dearer, so only the best is asked. If it lags, it is no longer the best.
  const merit = ({ evidence }: Backend): number =>
    2 * Number(evidence.isCalm(now)) + Number(evidence.speed.name === 'quick');
  usable.sort((a, b) => merit(b) - merit(a))[0]?.evidence.timeRequestSince(since, now);
}

/** From when this other backend is proof of somewhere better; Infinity if it is none. */
export function provesBetterAt({ evidence }: Backend, grounds: Grounds, { now }: Turn): number {
  const { life, readiness, standing, speed, admission, roundTrip } = evidence;
  const { kind, proofFrom } = grounds;
  const { good } = readiness;
  if (!good || life.name === 'silent' || admission.name === 'closed') return Infinity;
  if (kind !== 'silent' && standing.outage) return Infinity;
  if (kind === 'slow') {
    const isQuick = speed.name === 'quick';
    return isQuick && speed.sentAt >= Math.max(proofFrom, now - PROOF_FRESH_MS) ? now : Infinity;
  }
  if (good.sentAt < proofFrom || good.at < now - PROOF_FRESH_MS) return Infinity;
  // When a server freezes, its load can slow the others until they look down too. They are still
  // the better place, once the silence has lasted too long to be the same overload.
  if (kind === 'silent') return proofFrom + SLOWER_BY * roundTrip.lastMs;
  if (kind === 'refusing') return now;
  // A server that flaps never fails for long, so no second look could tell a shared fault apart.
  if (kind === 'flapping' && !evidence.isCalm(now)) return Infinity;
  return evidence.hidesReadiness ? Infinity : now;
}
