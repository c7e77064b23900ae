/**
 * What a cut of a server's connections rests on. The server fails a probe; then a calm witness
 * passes the same one; then the server, asked again, still fails it.
 */
import type { Backend } from '../backend.js';
import { FAULTS, type Fault } from '../health/faults.js';
import { MAX_ASKED } from '../health/probes.js';
import type { Speed } from '../health/speed.js';
import { timesRequests } from '../surroundings.js';
import * as timings from '../timings.js';
import type { Turn } from '../turn.js';

const SLOWER_BY = 4;
const NEW_CHECK_TRIPS = 5; // a life probe on a new connection, and then a check

/** The case against one server, for one fault. */
export class Proof {
  /** Those that do better, as of the last `advance`. */
  witnesses: readonly Backend[] = [];
  private hasWarned = false;
  private witnessedAt = -Infinity;
  private secondAskFrom = -Infinity;
  private chosen: readonly Backend[] | undefined;

  constructor(
    readonly accused: Backend,
    readonly since: number,
  ) {}

  /** Asks for missing probes, and warns of a wait for calm. Returns from when the fault is proven. */
  advance(fault: Fault, others: readonly Backend[], turn: Turn): number {
    // In an overload that is building up, a server is quick one moment and lags the next.
    const freshMs = fault.speed ? turn.settings.stallTimeout : timings.PROBE_LIMIT_MS;
    // The clock leaves out a pause of apilb's, so a request that spanned one seems quick.
    const freshFrom = Math.max(turn.now - freshMs, fault.speed ? turn.pausedAt + 1 : -Infinity);
    const from = Math.max(fault.witnessFrom, this.secondAskFrom, freshFrom);
    const better = others.filter((other) => passedAt(other, fault, turn) >= from);
    this.witnesses = better.filter((one) => passedAt(one, fault, turn) >= calmAt(one, this.since));
    if (this.witnesses.length === 0) {
      if (better.length > 0 && fault.isConfirmed && !this.hasWarned) {
        this.hasWarned = true;
        const message = `not cutting ${this.accused.address} (${fault.kind}) yet: the other backends have not been answering well for long enough`;
        turn.emit({ type: 'warning', message });
      }
      this.ask(fault, others, from, turn);
      return Infinity;
    }
    const calmSince = Math.min(...this.witnesses.map((one) => calmAt(one, this.since)));
    if (this.witnessedAt <= calmSince)
      [this.witnessedAt, this.secondAskFrom] = [turn.now, -Infinity];
    const provenAt = Math.max(fault.ripeAt, this.failsAgainAt(fault, calmSince, turn));
    const wasHeldUp = fault.kind === 'slow' && this.quickestMs(fault.speed) > timings.NOISE_MS / 2;
    const isAskedTwice = fault.kind === 'unready' || wasHeldUp;
    if (!isAskedTwice || provenAt > turn.now || this.secondAskFrom > -Infinity) return provenAt;
    // The witness is asked once more, in case a shared fault has begun again meanwhile.
    this.secondAskFrom = fault.speed ? this.witnessedAt : turn.now;
    return this.advance(fault, others, turn);
  }

  /** A good answer would end the fault, so a probe that is over, or is late, has failed. */
  private failsAgainAt({ kind, since, speed }: Fault, calmSince: number, turn: Turn): number {
    const { evidence } = this.accused;
    const { probes } = evidence;
    const { probe } = FAULTS[kind];
    const { stallTimeout } = turn.settings;
    const headStartMs = stallTimeout * timings.HEAD_START_SHARE;
    let from = this.witnessedAt;
    let waitMs = evidence.slowProbeMs(turn);
    let earliest = turn.now;
    if (kind === 'unready') from += headStartMs;
    if (probe === 'life') waitMs = evidence.stallMs(turn) * timings.LATE_SHARE;
    if (speed) waitMs = Math.max(headStartMs, SLOWER_BY * this.quickestMs(speed));
    if (kind === 'silent') {
      // A server that thaws answers the probe that it has. An old one may have met a shared fault.
      from = Math.max(calmSince, from - NEW_CHECK_TRIPS * this.quickestMs(undefined) - waitMs);
      // Its load can slow the others, so the silence must last too long to be the same overload.
      earliest = since + (SLOWER_BY - 1) * this.quickestMs(undefined);
    }
    const waiting = probes.underWay(probe);
    // One that this machine could not send is sent again, but a failing heartbeat cannot wait for it.
    if (!waiting && !speed && evidence.blindness && !turn.heartbeat.isFailing(turn.now))
      from = Math.max(from, probes.sentAt(probe) + timings.UNSETTLED.firstMs);
    probes.need(probe, from);
    if (probes.sentAt(probe) < from) return Infinity;
    if (!waiting) return earliest;
    // A slow read has been answered since, so there is no need to wait for the next.
    if (kind === 'slow' && speed?.lag?.ms !== undefined && speed.sentAt >= from) return earliest;
    const askedAt = speed ? (waiting.connectedAt ?? Infinity) : waiting.sentAt;
    const lastedAt = (speed?.lag?.since ?? Infinity) + stallTimeout * timings.LASTING_SHARE;
    // Until then, new tries may clear an unlucky server. The margin is for asking a witness again.
    if (turn.now >= lastedAt && askedAt < Infinity) waiting.awaitedUntil = askedAt + 1.5 * waitMs;
    return Math.max(earliest, askedAt + waitMs);
  }

  quickestMs(speed: Speed | undefined): number {
    const tookMs = (one: Backend): number =>
      speed ? (sameAs(speed, one).quickMs ?? 0) : one.evidence.roundTrip.lastMs;
    return Math.min(...this.witnesses.map(tookMs));
  }

  /** A slow read is compared with one other server, and a failing heartbeat with all of them. */
  private ask(fault: Fault, others: readonly Backend[], from: number, turn: Turn): void {
    const { speed, witnessFrom: since } = fault;
    if (!speed) return askToCheck(fault, others, from, turn);
    const isWrite = speed.probe === 'write';
    this.chosen ??= others
      .filter((other) => mayServe(other, isWrite))
      .map((other) => ({ other, lot: turn.random() }))
      .sort((a, b) => troubledAt(a.other) - troubledAt(b.other) || a.lot - b.lot)
      .slice(0, isWrite ? MAX_ASKED : 1)
      .map(({ other }) => other);
    const hasFailed = ({ sentAt, quickMs }: Speed): boolean =>
      sentAt >= since && quickMs === undefined;
    const left = this.chosen.filter(
      (one) => mayServe(one, isWrite) && !hasFailed(sameAs(speed, one)),
    );
    if (left.length === 0) speed.inquiry.cameToNothing(turn);
    for (const other of left) {
      const { probes } = other.evidence;
      if (probes.sentAt(speed.probe) < since) probes.need(speed.probe, since);
      else if (!probes.underWay(speed.probe))
        probes.need(speed.probe, Math.max(from, calmAt(other, this.since)));
    }
  }
}

function askToCheck(fault: Fault, others: readonly Backend[], from: number, turn: Turn): void {
  const likeliest = others.toSorted((a, b) => Number(b.isUsable) - Number(a.isUsable));
  for (const other of likeliest.slice(0, MAX_ASKED)) {
    const { probes } = other.evidence;
    probes.need('readiness', fault.since);
    if (fault.kind === 'flapping' && timesRequests(turn.settings))
      probes.need('request', fault.since);
    // A server that is failing too is not asked again, or in a shared fault the whole fleet would ask.
    if (isSound(other)) probes.need('readiness', Math.max(from, calmAt(other, fault.since)));
  }
}

/** When the probe was sent by which this server does better; -Infinity if it does not. */
function passedAt(other: Backend, { kind, since, speed }: Fault, turn: Turn): number {
  const { readiness, penalty, reads, roundTrip, hidesReadiness } = other.evidence;
  const isLastHope =
    kind === 'unwritable' || (kind === 'silent' && turn.heartbeat.isFailing(turn.now));
  // A slow server is still better than one that says nothing.
  if (!mayServe(other, isLastHope) && !(kind === 'silent' && isSound(other))) return -Infinity;
  if (speed) {
    const { sentAt, quickMs = Infinity } = sameAs(speed, other);
    return SLOWER_BY * quickMs < (speed.lag?.ms ?? Infinity) ? sentAt : -Infinity;
  }
  if (!readiness.good) return readiness.failure?.hadEtcdAt ?? -Infinity;
  if (FAULTS[kind].probe === 'readiness' && hidesReadiness) return -Infinity;
  if (kind !== 'flapping') return readiness.good.sentAt;
  // The fault will be over before a cached 200 has expired, so only a real request can tell.
  const promptMs = roundTrip.stretch(timings.NOISE_MS);
  const isPrompt = reads.sentAt >= since && !reads.lag && (reads.quickMs ?? 0) < promptMs;
  const isSpared = turn.now - penalty.troubledAt >= timings.MEMORY_MS;
  if (!isSpared || (!isPrompt && timesRequests(turn.settings))) return -Infinity;
  return readiness.good.sentAt;
}

const isSound = ({ evidence }: Backend): boolean => evidence.faults.every(({ speed }) => speed);

/** For a heartbeat, a server is worth trying although it is slow, or fails a check other than etcd's. */
function mayServe(other: Backend, isForHeartbeat: boolean): boolean {
  const { readiness, faults } = other.evidence;
  if (!isForHeartbeat)
    return !!readiness.good && faults.every((one) => one.speed && !one.isConfirmed);
  const hasEtcd = !!readiness.good || readiness.failure?.hadEtcdAt !== undefined;
  return hasEtcd && faults.every(({ speed, kind }) => speed || kind === 'unready');
}

const sameAs = ({ probe }: Speed, { evidence }: Backend): Speed =>
  probe === 'write' ? evidence.writes : evidence.reads;

/** One that is first heard from during a fault may have shared it until then. */
function calmAt({ evidence: { life, penalty } }: Backend, faultSince: number): number {
  const isNew = life.firstHeardAt > faultSince;
  return Math.max(penalty.calmAt, isNew ? life.firstHeardAt + timings.SETTLING.leastMs : -Infinity);
}

// Two that were never in trouble must compare as equal.
const troubledAt = ({ evidence }: Backend): number => Math.max(0, evidence.penalty.troubledAt);
