/**
 * Times a real request on a server that keeps a client waiting and, if that lags, on another. A
 * node makes one comparison at a time, and ever fewer while they find no quick server.
 */
import { doubled, jittered } from '../../values/backoff.js';
import { formatDuration } from '../../values/duration.js';
import type { Backend } from '../backend.js';
import * as timings from '../timings.js';
import type { Turn } from '../turn.js';
import type { Flow } from './flow.js';
import { Ration } from './ration.js';

const SLOWER_BY = 4;

interface Suspect {
  readonly backend: Backend;
  /** The connection that waits. Without one, a watch's events hide whether any does. */
  readonly flow?: Flow;
}

type State =
  | { readonly name: 'idle' }
  | { readonly name: 'timing'; readonly suspect: Suspect; readonly since: number }
  | {
      readonly name: 'comparing';
      readonly suspect: Suspect;
      readonly since: number;
      readonly other: Backend;
      readonly otherAskedAt: number;
    };

export class Comparison {
  private state: State = { name: 'idle' };
  private next: Suspect | undefined;
  private readonly ration = new Ration(timings.AFTER_QUICK);
  private allSlow = { times: 0, until: -Infinity };

  constructor(private readonly onOutpaced: (backend: Backend, turn: Turn) => void) {}

  /** One that comes too soon is put off. Returns the earliest time at which it can be taken. */
  report(suspect: Suspect): number {
    this.next = suspect;
    return this.opensAt;
  }

  /** Returns when it next needs to look. */
  advance(backends: readonly Backend[], turn: Turn): number {
    if (this.state.name !== 'idle') this.follow(this.state, backends, turn);
    if (this.state.name === 'idle' && this.next && turn.now >= this.opensAt) {
      this.begin(this.next, turn.now);
    }
    return this.deadline(turn);
  }

  private get opensAt(): number {
    return Math.max(this.ration.opensAt, this.allSlow.until);
  }

  private deadline(turn: Turn): number {
    const { state } = this;
    if (state.name === 'idle') return this.next ? this.opensAt : Infinity;
    const endsAt = state.since + timings.PROBE_LIMIT_MS;
    if (state.name === 'timing') return endsAt;
    return Math.min(endsAt, outpacedAt(state, turn), repeatAt(state.suspect.backend, turn));
  }

  private begin(suspect: Suspect, now: number): void {
    this.next = undefined;
    const { evidence } = suspect.backend;
    if (!stillWaits(suspect) || evidence.standing.outage || !evidence.probes.hasBegun) return;
    this.ration.use(now);
    evidence.timeRequestSince(now, now);
    this.state = { name: 'timing', suspect, since: now };
  }

  private follow(
    state: Exclude<State, { name: 'idle' }>,
    backends: readonly Backend[],
    turn: Turn,
  ): void {
    const { now } = turn;
    const { backend } = state.suspect;
    const { speed, standing, life } = backend.evidence;
    const isTimed = speed.sentAt >= state.since;
    if (standing.outage || (isTimed && !speed.lag)) {
      this.state = { name: 'idle' };
      if (speed.name === 'quick') this.allSlow = { times: 0, until: -Infinity };
    } else if (now >= state.since + timings.PROBE_LIMIT_MS) {
      this.giveUp(turn);
    } else if (state.name === 'comparing') {
      this.compare(state, turn);
    } else if (isTimed && !life.doubt) {
      const other = pickOther(backend, backends, turn);
      if (!other) return this.giveUp(turn);
      other.evidence.timeRequestSince(now, now);
      this.state = { ...state, name: 'comparing', other, otherAskedAt: now };
    }
  }

  private compare(state: State & { name: 'comparing' }, turn: Turn): void {
    const { now } = turn;
    const { backend } = state.suspect;
    const { speed } = state.other.evidence;
    if (speed.sentAt >= state.otherAskedAt && speed.name !== 'quick') return this.giveUp(turn);
    // The first request may be a leftover of a shared fault that ended before the other was asked.
    if (speed.sentAt >= state.otherAskedAt)
      backend.evidence.timeRequestSince(state.otherAskedAt, now);
    if (now >= outpacedAt(state, turn)) {
      const took = formatDuration(Math.max(1, speed.quickMs ?? 0));
      const lag = backend.evidence.speed.lag?.reason ?? '';
      backend.evidence.outpaced(`slow: ${lag}, while ${state.other.address} took ${took}`, now);
      this.onOutpaced(backend, turn);
      this.state = { name: 'idle' };
    } else if (now >= repeatAt(backend, turn)) {
      backend.evidence.timeRequestSince(now, now);
    }
  }

  private giveUp({ now, random }: Turn): void {
    const { times } = this.allSlow;
    const until = now + jittered(doubled(timings.AFTER_ALL_SLOW, times), random);
    this.allSlow = { times: times + 1, until };
    this.state = { name: 'idle' };
  }
}

function stillWaits({ backend, flow }: Suspect): boolean {
  return backend.connections.size > 0 && (!flow || flow.wait() !== undefined);
}

/** Any that is ready, so that a second bad server cannot stand in the way for long. */
function pickOther(
  suspect: Backend,
  backends: readonly Backend[],
  turn: Turn,
): Backend | undefined {
  const ready = backends.filter((other) => other !== suspect && other.health === 'ready');
  const calm = ready.filter(({ evidence }) => evidence.isCalm(turn.now));
  const choices = calm.length > 0 ? calm : ready;
  return choices[Math.floor(turn.random() * choices.length)];
}

/** When the suspect is asked again, if its last request has ended. */
function repeatAt({ evidence }: Backend, { settings }: Turn): number {
  if (evidence.probes.sentAt('request') !== undefined) return Infinity;
  return evidence.speed.sentAt + settings.stallTimeout * timings.LAG_SHARE;
}

/** When the suspect will have been shown slow, if nothing new is heard. */
function outpacedAt(state: State & { name: 'comparing' }, { settings }: Turn): number {
  const { suspect, since, other, otherAskedAt } = state;
  const { lag, sentAt } = suspect.backend.evidence.speed;
  const { quickMs, sentAt: otherSentAt } = other.evidence.speed;
  if (!lag || quickMs === undefined || otherSentAt < otherAskedAt) return Infinity;
  if (lag.ms !== undefined && lag.ms < SLOWER_BY * quickMs) return Infinity;
  const { stallTimeout } = settings;
  const hangs = lag.ms === undefined && stillWaits(suspect);
  return Math.max(
    Math.min(
      hangs ? sentAt + stallTimeout * timings.HANG_SHARE : Infinity,
      since + stallTimeout * timings.LASTING_LAG_SHARE,
    ),
    lag.ms === undefined ? otherSentAt + SLOWER_BY * quickMs : -Infinity,
    otherSentAt + quickMs + stallTimeout * timings.HEAD_START_SHARE,
  );
}
