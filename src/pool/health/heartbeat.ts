/**
 * Follows the node's Lease, which shows what TLS hides: whether the kubelet's heartbeat lands. When
 * a renewal is overdue, a write is tried on each server that the kubelet may be on.
 */
import type { Backend } from '../backend.js';
import { timesRequests } from '../surroundings.js';
import { ASKS_WITHIN_MS, FAILING_MS, RENEWAL, SLOW_PROBE_SHARE } from '../timings.js';
import type { Turn } from '../turn.js';
import type { Lease, ProbeResult } from '../types.js';
import { MAX_ASKED, type Probe } from './probes.js';

// A server's cache may return an earlier renewal, which must not count as a new one.
const RENEWALS_REMEMBERED = 4;

export class Heartbeat {
  /** Under `overdue` no renewal has been seen; under `still` a server has said that there was none. */
  state: 'unfollowed' | 'beating' | 'overdue' | 'still' = 'unfollowed';
  /** When the next renewal should be there to read. */
  dueAt = 0;
  /** When the last renewal that has been seen was made, on a clock that counts apilb's pauses. */
  renewedAt: number | undefined;
  periodMs: number = RENEWAL.periodMs;
  private seen: readonly string[] = [];
  private seenAt = -Infinity;
  private lookedAheadAt = -Infinity;
  private pausedMs = 0;
  private hasBeaten = false;
  /** A renewal bears the time of its sending. It may have landed this much later, and put off the next. */
  private heldUpMs = 0;

  constructor(private readonly wallNow: () => number) {}

  get stillSince(): number | undefined {
    return this.state === 'still' && this.hasBeaten ? this.dueAt + this.heldUpMs : undefined;
  }

  isFailing(now: number): boolean {
    return this.isOverdue && now >= this.dueAt + FAILING_MS;
  }

  nextRenewalAt({ pausedMs }: Turn): number {
    return (this.renewedAt ?? Infinity) - pausedMs + this.periodMs;
  }

  /** Moves the next check to just before a renewal, so that a frozen server is left in time for it. */
  untilCheckMs(intervalMs: number, turn: Turn): number | undefined {
    const { periodMs } = this;
    const leadMs = turn.settings.stallTimeout * (1 + SLOW_PROBE_SHARE);
    const bestInMs = this.nextRenewalAt(turn) - leadMs - turn.now;
    if (this.state !== 'beating' || bestInMs === Infinity || intervalMs < periodMs)
      return undefined;
    return bestInMs + periodMs * Math.round((intervalMs - bestInMs) / periodMs);
  }

  /** A probe that reads or writes the Lease has its result. */
  heard({ evidence }: Backend, probe: Probe, result: ProbeResult, turn: Turn): void {
    if (result.kind === 'ready' && result.lease) return this.read(result.lease, probe.sentAt, turn);
    if (probe.kind !== 'lease') return;
    if (result.kind === 'failing') {
      evidence.reads.inquiry.guessed({});
      if (!this.isOverdue) this.state = 'overdue';
    } else if (result.kind === 'hidden') this.unfollow(turn.now + RENEWAL.periodMs);
    else evidence.pace.checkBy(turn.now);
  }

  advance(backends: readonly Backend[], turn: Turn): void {
    const { now } = turn;
    this.catchUp(turn);
    // A server that refuses a client also closes its connection, so recent use counts too.
    const isUsed = (one: Backend): boolean =>
      one.connections.size > 0 || now - one.usedAt < ASKS_WITHIN_MS;
    const used = timesRequests(turn.settings) ? backends.filter(isUsed) : [];
    if (used.length === 0) this.unfollow(now);
    const isAsking = backends.some(({ evidence }) => evidence.probes.underWay('lease'));
    const isAwaited = this.state === 'beating' || (this.state === 'unfollowed' && isAsking);
    if (isAwaited && now >= this.dueAt + FAILING_MS) this.state = 'overdue';
    for (const backend of backends) {
      const { life, probes, writes } = backend.evidence;
      const canBeAsked = probes.hasBegun && !life.doubt && !life.refusal;
      if (!this.isOverdue || !used.includes(backend)) writes.inquiry.drop();
      else if (canBeAsked) writes.inquiry.guessed({ isUrgent: this.isFailing(now) });
    }
    if (used.length === 0) return;
    this.needRead(used.find(isWell) ?? backends.find(isWell));
    if (this.isFailing(now) && this.stillSince !== undefined) this.lookAhead(backends, now);
    turn.waitUntil(this.dueAt + FAILING_MS);
  }

  private get isOverdue(): boolean {
    return this.state === 'overdue' || this.state === 'still';
  }

  /** By the time it is followed again, the kubelet may long have stopped. */
  private unfollow(dueAt: number): void {
    [this.state, this.dueAt] = ['unfollowed', dueAt];
    [this.hasBeaten, this.seenAt] = [false, -Infinity];
  }

  /** The kubelet's clock runs on while apilb is paused, and its renewal waits for apilb. */
  private catchUp({ now, pausedMs }: Turn): void {
    const lostMs = pausedMs - this.pausedMs;
    this.pausedMs = pausedMs;
    this.seenAt -= lostMs;
    this.dueAt = Math.min(this.dueAt, Math.max(this.dueAt - lostMs, now + RENEWAL.slackMs));
  }

  /** A cut may be near, and must not send the kubelet to a server that is as bad. */
  private lookAhead(backends: readonly Backend[], now: number): void {
    if (this.lookedAheadAt >= this.dueAt) return;
    this.lookedAheadAt = now;
    for (const { evidence } of backends.filter(isWell).slice(0, MAX_ASKED + 1))
      evidence.probes.need('write', now - FAILING_MS / 2);
  }

  private needRead(reader: Backend | undefined): void {
    if (!reader) return;
    const { probes } = reader.evidence;
    const sentAt = probes.sentAt('lease');
    // A renewal that is merely late is seen before it counts as failing.
    const mayBeLate = sentAt < this.dueAt + FAILING_MS / 2 && !probes.underWay('lease');
    const gapMs = mayBeLate ? 0.45 * FAILING_MS : RENEWAL.periodMs;
    probes.need('lease', sentAt < this.dueAt ? this.dueAt : sentAt + gapMs);
  }

  /** A renewal is known by a change. Its time is only a hint at when to look for the next. */
  private read({ renewTime, periodMs }: Lease, sentAt: number, turn: Turn): void {
    const { now } = turn;
    this.catchUp(turn);
    const [isNew, lastSeenAt] = [!this.seen.includes(renewTime), this.seenAt];
    const others = this.seen.filter((one) => one !== renewTime);
    this.seen = [renewTime, ...others].slice(0, RENEWALS_REMEMBERED);
    this.seenAt = now;
    if (!isNew) {
      if (sentAt >= this.dueAt) this.state = 'still';
      return;
    }
    const ageMs = renewTime === '' ? Infinity : this.wallNow() - Date.parse(renewTime);
    const tookMs = Math.min(now - sentAt, FAILING_MS);
    const isPlausible = ageMs >= 0 && ageMs <= now - lastSeenAt + RENEWAL.slackMs + 2 * tookMs;
    this.periodMs = Math.max(periodMs, RENEWAL.periodMs);
    // The next begins a period after this one landed, and each may be as slow as this read.
    const sinceLandedMs = isPlausible ? Math.max(0, ageMs - tookMs) : 0;
    const leftMs = this.periodMs + RENEWAL.slackMs + tookMs - sinceLandedMs;
    if (renewTime !== '') this.renewedAt = now + turn.pausedMs - (isPlausible ? ageMs : 0);
    this.dueAt = now + Math.max(0, leftMs);
    this.heldUpMs = Math.min(sinceLandedMs, RENEWAL.periodMs);
    this.state = leftMs > 0 ? 'beating' : 'overdue';
    // A renewal that is found late, as after a pause, still shows that the kubelet was running.
    this.hasBeaten = leftMs > 0 || (isPlausible && lastSeenAt > -Infinity);
  }
}

const isWell = ({ health, evidence }: Backend): boolean =>
  health === 'ready' && evidence.life.questionedAt === undefined;
