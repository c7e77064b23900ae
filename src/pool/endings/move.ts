/** Ends connections that work, but are in the wrong place or too old. There is never a hurry. */
import { jittered } from '../../values/backoff.js';
import type { Activity } from '../activity.js';
import type { Backend, Connection } from '../backend.js';
import { isChatter } from '../health/flow.js';
import * as timings from '../timings.js';
import type { Turn } from '../turn.js';
import type { Membership } from '../types.js';

/** A connection that has none of these is `staying`. */
type State =
  | { readonly name: 'draining'; readonly at: number }
  /** `--drain-timeout 0`, which waits for nothing. */
  | { readonly name: 'ousted' }
  /** It is due, and waits for a quiet moment. */
  | { readonly name: 'leaving'; readonly reason: 'drain' | 'age'; readonly since: number };

export class Moves {
  private readonly states = new WeakMap<Connection, State>();
  /** No connection of the backend is due before this. Without an entry, it is to be looked at. */
  private lookAt = new WeakMap<Backend, number>();
  /** Infinity while no member is ready. */
  private memberReadySince = Infinity;
  private age = { limitMs: 0, setAt: -Infinity };

  /** Returns when it needs a turn for this new connection. */
  attached(connection: Connection): number {
    const { backend, openedAt } = connection;
    const dueAt = backend.membership === 'member' ? this.agedAt(connection) : openedAt;
    if (dueAt < (this.lookAt.get(backend) ?? -Infinity)) this.lookAt.set(backend, dueAt);
    return dueAt;
  }

  healthChanged(backend: Backend): void {
    this.lookAt.delete(backend);
  }

  membershipChanged(backend: Backend, was: Membership, mayGiveWay: boolean, turn: Turn): void {
    const { drainTimeout } = turn.settings;
    const { membership } = backend;
    this.lookAt.delete(backend);
    for (const connection of backend.connections) {
      if (membership === 'member') this.states.delete(connection);
      else if (was !== 'member' && membership !== 'draining') continue;
      else if (drainTimeout === 0 && !mayGiveWay) this.states.set(connection, { name: 'ousted' });
      else this.drainFrom(connection, turn);
    }
  }

  /** Returns when it next needs to look. */
  advance(backends: readonly Backend[], turn: Turn): number {
    this.noteChanges(backends, turn);
    let deadline = Infinity;
    for (const backend of backends) {
      let lookAt = this.lookAt.get(backend) ?? turn.now;
      if (lookAt <= turn.now) {
        lookAt = Infinity;
        for (const one of backend.connections) lookAt = Math.min(lookAt, this.review(one, turn));
        this.lookAt.set(backend, lookAt);
      }
      deadline = Math.min(deadline, lookAt);
    }
    return deadline;
  }

  private noteChanges(backends: readonly Backend[], { now, settings }: Turn): void {
    const memberIsReady = backends.some((backend) => backend.isReadyMember);
    if (memberIsReady !== Number.isFinite(this.memberReadySince)) {
      this.memberReadySince = memberIsReady ? now : Infinity;
      this.lookAt = new WeakMap();
    }
    if (settings.maxConnectionAge !== this.age.limitMs) {
      this.age = { limitMs: settings.maxConnectionAge, setAt: now };
      this.lookAt = new WeakMap();
    }
  }

  /** Give or take a fifth. Those that were too old when the limit was set go over one whole age. */
  private agedAt({ openedAt, lot }: Connection): number {
    const { limitMs, setAt } = this.age;
    if (limitMs === 0) return Infinity;
    const agedAt = openedAt + jittered(limitMs, () => lot);
    return agedAt >= setAt ? agedAt : setAt + limitMs * lot;
  }

  private drainFrom(connection: Connection, { now, settings, random }: Turn): void {
    const at = now + jittered(settings.drainTimeout, random);
    this.states.set(connection, { name: 'draining', at });
  }

  /** Returns when to look at the connection again. */
  private review(connection: Connection, turn: Turn): number {
    const { backend } = connection;
    const { now } = turn;
    const state = this.states.get(connection);
    if (state?.name === 'ousted') {
      backend.move(connection, 'drain', 'close');
      return Infinity;
    }
    // A server that is shutting down moves its clients with GOAWAY, which loses nothing.
    if (this.memberReadySince === Infinity || backend.health === 'shutting-down') {
      if (state?.name !== 'leaving') return Infinity;
      if (state.reason === 'age') this.states.delete(connection);
      else this.states.set(connection, { name: 'draining', at: now });
      return Infinity;
    }
    if (state?.name === 'leaving' && state.reason === 'drain') return leave(connection, state, now);
    if (backend.membership !== 'member' && state?.name !== 'draining') {
      const stayedAt = this.memberReadySince + timings.MEMBER_STAYED_MS;
      if (now < stayedAt) return stayedAt;
      this.drainFrom(connection, turn);
      return this.review(connection, turn);
    }
    const drainAt = state?.name === 'draining' ? state.at : Infinity;
    const dueAt = Math.min(drainAt, this.agedAt(connection));
    if (now < dueAt) return dueAt;
    const reason = now >= drainAt ? 'drain' : 'age';
    const since = state?.name === 'leaving' ? state.since : now;
    // A drain that is still to come is not forgotten for an age that has come first.
    if (reason === 'drain' || state?.name !== 'draining') {
      this.states.set(connection, { name: 'leaving', reason, since });
    }
    return leave(connection, { reason, since }, now);
  }
}

/** Returns when to try again. */
function leave(
  connection: Connection,
  { reason, since }: { reason: 'drain' | 'age'; since: number },
  now: number,
): number {
  const activity = connection.activity();
  if (isQuiet(activity)) {
    connection.backend.move(connection, reason, 'close');
    return Infinity;
  }
  if (now < since + timings.QUIET_WAIT_MS) return now + timings.QUIET_POLL_MS;
  // Evening out a fleet is not worth a broken stream.
  if (reason === 'age') return now + timings.BUSY_POLL_MS;
  if (mayAwaitAnswer(activity) && now < since + timings.REQUEST_LIMIT_MS) {
    return now + timings.QUIET_POLL_MS;
  }
  connection.backend.move(connection, reason, 'reset');
  return Infinity;
}

function mayAwaitAnswer({ unanswered, sinceSentMs }: Activity): boolean {
  return !isChatter(unanswered) && sinceSentMs < timings.REQUEST_LIMIT_MS;
}

/** Whether closing now is unlikely to lose a request. */
export function isQuiet(activity: Activity): boolean {
  const stillFor = Math.min(activity.sinceSentMs, activity.sinceReceivedMs);
  return stillFor >= timings.QUIET_MS && !activity.backlogged && !mayAwaitAnswer(activity);
}
