/**
 * The one rule behind every cut of a server. Each round puts the same question to the accused and
 * to a witness at the same moment.
 *
 * - One timely pass, in any round, acquits the accused. An error or a 429 is no pass.
 * - A round that no witness passes is a draw, which ends the trial.
 * - `ROUNDS` lost rounds convict, and no sooner than `--stall-timeout` after the wait began.
 * - Where there is a sign that the trouble is shared or will pass, the trial is patient: see `terms`.
 *
 * If servers are alike, and each answer fails by itself with any chance p, a round after the first
 * is lost with a chance of p(1-p), which is at most a quarter. So under 1 trial in 1,000 convicts.
 */
import type { Backend } from '../backend.js';
import { describeFailure } from '../reporting/probes.js';
import type { Context } from './context.js';
import type { Outcome } from './outcome.js';
import type { Probe, Probes } from './probe.js';
import * as rules from './rules.js';
import type { Task } from './tasks.js';

export interface Charge {
  /** The probe that failed, or is overdue. Its server is the accused. */
  readonly probe: Probe;
  /** When the wait for an answer began. */
  readonly since: number;
  /** Whether the question rests after a draw on any server, or lately did. */
  readonly followsDraw: boolean;
}

export class Trial {
  private readonly accused: Backend;
  /** The first round asks several. The first of them to pass is the one witness from then on. */
  private witnesses: readonly Backend[];
  /** The accused's probe of each round, and the witnesses' probes of each round. */
  private readonly defence: Probe[] = [];
  private readonly testimony: Probe[][] = [];
  private slowestTestimony: Probe | undefined;

  constructor(
    private readonly context: Context,
    private readonly probes: Probes,
    private readonly charge: Charge,
  ) {
    this.accused = charge.probe.backend;
    // Asking a server that is down would only add to what waits for it. Its checks find its return.
    const mayAnswer = ({ health, evidence }: Backend): boolean =>
      health !== 'down' || evidence.standing.name === 'recovering';
    const others = context.othersThan(this.accused).filter(mayAnswer);
    this.witnesses = others.slice(0, rules.MAX_WITNESSES);
  }

  *hold(): Task<Outcome> {
    try {
      return yield* this.playRounds();
    } finally {
      this.accused.evidence.suspicion = undefined;
    }
  }

  private *playRounds(): Task<Outcome> {
    const { clock } = this.context;
    const charge = this.charge.probe;
    if (this.witnesses.length === 0) return { name: 'draw', charge, testimony: [] };
    for (let round = 1; ; round++) {
      // Probes on one connection all wait behind one lost packet, so every second round dials anew.
      const answer = this.probes.send(this.accused, charge.question, round % 2 === 0);
      this.defence.push(answer);
      const witnessed = yield* this.askWitnesses();
      if (witnessed)
        yield* clock.wait(answer.sentAt + rules.ROUND_MS - clock.now, this.hasPassedInTime);
      if (this.hasPassedInTime()) return this.acquittal(round - 1);
      // A round in which this machine could not ask the accused shows nothing either.
      if (!witnessed || answer.result?.kind === 'local')
        return { name: 'draw', charge, testimony: this.testimony.at(-1) ?? [] };

      // The round is lost. One that is merely slow is not yet worth steering clients away.
      if (answer.isOver || round > 1) this.accused.evidence.suspicion = describeFailure(charge);
      // A server that alone says 429 may be shutting down, which only a health check shows.
      if (round > 1 && answer.result?.kind === 'overloaded')
        this.accused.evidence.alarms.check.raise();
      const { rounds, lastsMs } = this.terms;
      const leftMs = Math.floor(this.charge.since + lastsMs - clock.now);
      if (round >= rounds && leftMs <= 0)
        return this.isExcused ? this.acquittal(0) : this.conviction(round, witnessed);
      // The rounds that are left share the time that is left, so the last one ends at the verdict.
      const roundsLeft = Math.max(1, rounds - round);
      yield* clock.wait(leftMs / roundsLeft - rules.ROUND_MS, this.hasPassedInTime);
      if (this.hasPassedInTime()) return this.acquittal(round);
    }
  }

  /** Returns the first answer that proves a witness's health, if one comes within `--stall-timeout`. */
  private *askWitnesses(): Task<Probe | undefined> {
    const { clock } = this.context;
    const asked = this.ask(this.witnesses, false);
    this.testimony.push(asked);
    const proof = (): Probe | undefined => asked.find(({ provesHealth }) => provesHealth);
    const isSettled = (): boolean =>
      proof() !== undefined || asked.every(({ isOver }) => isOver) || this.hasPassedInTime();
    const stretch = (ms: number): number =>
      Math.max(ms, ...this.witnesses.map(({ evidence }) => evidence.roundTrip.stretch(ms)));

    // The idle connections to them may have been lost. After a draw, their silence is no surprise.
    if (this.testimony.length === 1 && !this.charge.followsDraw) {
      yield* clock.wait(stretch(rules.SLOW_CHECK_MS), isSettled);
      const silent = isSettled() ? [] : asked.filter(({ isOver }) => !isOver);
      asked.push(
        ...this.ask(
          silent.map(({ backend }) => backend),
          true,
        ),
      );
    }
    yield* clock.wait(stretch(this.context.settings().stallTimeout), isSettled);

    const answer = proof();
    if (!answer) return undefined;
    this.witnesses = [answer.backend];
    const isSlowest = answer.tookMs >= (this.slowestTestimony?.tookMs ?? 0);
    // The time of a handshake says nothing of how long an answer takes.
    if (isSlowest && !answer.isOnNewConnection) this.slowestTestimony = answer;
    return answer;
  }

  /** Leaves out any that has left the pool since the trial began. */
  private ask(witnesses: readonly Backend[], isOnNewConnection: boolean): Probe[] {
    const others = this.context.othersThan(this.accused);
    return witnesses
      .filter((witness) => others.includes(witness))
      .map((witness) => this.probes.send(witness, this.charge.probe.question, isOnNewConnection));
  }

  /** Half of `--stall-timeout`, or longer if the witness is slow or the accused is far away. */
  private get timelyMs(): number {
    const witnessMs = this.slowestTestimony?.tookMs ?? 0;
    const distanceMs = this.accused.evidence.roundTrip.leastMs ?? 0;
    const { stallTimeout } = this.context.settings();
    return Math.max(stallTimeout / 2, rules.SLOWER_BY * Math.max(witnessMs, distanceMs));
  }

  /** A late one from an earlier round counts, and so does the probe that led to the trial. */
  private get timelyPass(): Probe | undefined {
    const { timelyMs } = this;
    return [this.charge.probe, ...this.defence].find(
      ({ passed, tookMs }) => passed && tookMs <= timelyMs,
    );
  }

  private readonly hasPassedInTime = (): boolean => this.timelyPass !== undefined;

  /** What a conviction takes: so many lost rounds, and so much time from `since`. */
  private get terms(): { rounds: number; lastsMs: number } {
    const { clock, needlessCut } = this.context;
    // It answers late, or says 429, so it is busy and not broken.
    const isBusy = this.defence.some(({ passed }) => passed) || this.hasSaid429;
    // Servers leave a shared fault moments apart, so after a draw it may be about to follow.
    const isPatient = isBusy || this.charge.followsDraw || needlessCut.isFresh(clock.now);
    const lastsMs = 2 * this.timelyMs;
    if (!isPatient) return { rounds: rules.ROUNDS, lastsMs };
    const rounds = this.hasSaid429 ? rules.OVERLOAD_ROUNDS : rules.PATIENT_ROUNDS;
    return { rounds, lastsMs: Math.max(lastsMs, rules.PATIENT_TRIAL_MS) };
  }

  private get hasSaid429(): boolean {
    return this.defence.some(({ result }) => result?.kind === 'overloaded');
  }

  private get isExcused(): boolean {
    if (this.charge.probe.question === 'life') return this.isHeardByClients;
    // A server that shuts down may turn new requests away while it finishes the others.
    return this.accused.health === 'shutting-down' && this.hasSaid429;
  }

  /** Bytes to a client show life, whatever became of the probes: it may only fail new connections. */
  private get isHeardByClients(): boolean {
    const silentMs = this.context.clock.now - this.charge.probe.sentAt;
    for (const connection of this.accused.connections) {
      const { received, sinceReceivedMs } = connection.activity();
      if (received > 0 && sinceReceivedMs < silentMs) return true;
    }
    return false;
  }

  /** Many `roundsLost` count as a lapse, so a server that is excused is given 0. */
  private acquittal(roundsLost: number): Outcome {
    return { name: 'acquitted', roundsLost, answer: this.timelyPass };
  }

  private conviction(rounds: number, lastTestimony: Probe): Outcome {
    const asked = this.testimony[0] ?? [];
    const hasPassed = (witness: Backend): boolean =>
      asked.some(({ backend, passed }) => backend === witness && passed);
    return {
      name: 'convicted',
      // An error that has come says more than a probe that hangs.
      charge: this.defence.findLast(({ isAnswered }) => isAnswered) ?? this.charge.probe,
      rounds,
      testimony: this.slowestTestimony ?? lastTestimony,
      failedWitnesses: asked.map(({ backend }) => backend).filter((other) => !hasPassed(other)),
      timelyMs: this.timelyMs,
      acceptsConnections: this.defence.some(({ wasAccepted }) => wasAccepted),
    };
  }
}
