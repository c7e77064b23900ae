/** Cuts the connections of a server that is out. It is the one dangerous act, so it needs proof. */
import type { Backend } from '../backend.js';
import { CALM_WAIT_MS, PUT_OFF_MIN_MS, PUT_OFF_SPREAD_MS } from '../timings.js';
import type { Turn } from '../turn.js';
import * as proof from './proof.js';

/** A backend that has none of these is `proving`, if it is out and has connections. */
type State =
  | { readonly name: 'awaiting-calm'; readonly until: number }
  | { readonly name: 'put-off'; readonly until: number }
  | { readonly name: 'cutting' };

export class Cuts {
  private readonly states = new WeakMap<Backend, State>();

  /** Returns when it next needs to look. */
  advance(backend: Backend, backends: readonly Backend[], turn: Turn): number {
    const { evidence, connections } = backend;
    if (!evidence.standing.outage || connections.size === 0) this.states.delete(backend);
    if (connections.size === 0) return Infinity;
    const others = (): Backend[] => backends.filter((other) => other !== backend);
    // Asking early has the proof ready in time, and shows whether the others flap in step.
    if (evidence.life.name === 'redialing') {
      proof.askOthers(others(), evidence.life.doubt?.raisedAt ?? turn.now);
    }
    if (evidence.flapping.relapsedAt === turn.now) proof.askOthers(others(), turn.now);

    const grounds = proof.groundsAgainst(backend, turn);
    if (!grounds) return Infinity;
    const state = this.states.get(backend);
    if (state?.name !== 'put-off') return this.prove(backend, others(), grounds, turn);
    if (turn.now < state.until) return state.until;
    this.states.set(backend, { name: 'cutting' });
    evidence.lookAgain(turn.now);
    return Infinity;
  }

  private prove(backend: Backend, others: Backend[], grounds: proof.Grounds, turn: Turn): number {
    const { now } = turn;
    const [broken, nextBrokenAt] = dueBy(
      now,
      backend.connections,
      proof.brokenAt(backend, grounds, turn),
    );
    if (broken.length === 0) return nextBrokenAt;
    proof.askForProof(others, grounds, turn);
    const [better, nextProofAt] = dueBy(now, others, (one) =>
      proof.provesBetterAt(one, grounds, turn),
    );
    if (better.length === 0) return nextProofAt;
    const isCalm = better.some(({ evidence }) => evidence.isCalm(now));
    if (!isCalm && this.states.get(backend)?.name !== 'cutting') {
      return this.holdBack(backend, grounds, turn);
    }

    this.states.set(backend, { name: 'cutting' });
    // The reason for being slow names the quicker server already.
    const proven = `, and ${better.map(({ address }) => address).join(', ')} answered`;
    const reason =
      backend.reason + (backend.reason === backend.evidence.speed.slowness?.reason ? '' : proven);
    const cause = proof.CUT_REASONS[grounds.kind];
    for (const connection of broken) backend.cut(connection, cause, now);
    turn.emit({ type: 'cut', address: backend.address, connections: broken.length, cause, reason });
    return nextBrokenAt;
  }

  /** There is proof, but only from servers that may be sharing the fault. */
  private holdBack(backend: Backend, { kind }: proof.Grounds, turn: Turn): number {
    const { now } = turn;
    const state = this.states.get(backend) ?? { name: 'awaiting-calm', until: now + CALM_WAIT_MS };
    if (state.name === 'awaiting-calm' && now < state.until) {
      this.states.set(backend, state);
      return state.until;
    }
    const until = now + PUT_OFF_MIN_MS + turn.random() * PUT_OFF_SPREAD_MS;
    this.states.set(backend, { name: 'put-off', until });
    turn.emit({
      type: 'warning',
      message: `not cutting ${backend.address} (${kind}) yet: the other backends are slow, or were out a moment ago`,
    });
    return until;
  }
}

/** Those whose time has come, and the earliest time of the rest. */
function dueBy<T>(now: number, all: Iterable<T>, timeOf: (one: T) => number): [T[], number] {
  const due: T[] = [];
  let nextAt = Infinity;
  for (const one of all) {
    const time = timeOf(one);
    if (time <= now) due.push(one);
    else nextAt = Math.min(nextAt, time);
  }
  return [due, nextAt];
}
