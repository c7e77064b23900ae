/**
 * The canary is the most realistic request that the credentials allow. A server that fails it stands
 * trial, and a server that loses the trial has its clients cut. schedule.ts says when it is sent.
 *
 * The cause of the cut follows from the question that was lost: `down` for life, `unready` for
 * readiness, and `slow` for a read (`request`) or a write, whether that hung or got an error. After
 * a recent lapse, `flapping` takes the place of `unready` and `slow`.
 */
import type { Backend } from '../backend.js';
import { cut } from '../endings/cut.js';
import { describeConviction } from '../reporting/probes.js';
import type { Question } from '../types.js';
import type { Context } from './context.js';
import type { Outcome } from './outcome.js';
import { retryAfterMs, withProbes, type Probe, type Probes } from './probe.js';
import * as rules from './rules.js';
import { Schedule } from './schedule.js';
import type { Task } from './tasks.js';
import { Trial } from './trial.js';

export class Canary {
  private readonly schedule: Schedule;

  constructor(
    private readonly context: Context,
    private readonly backend: Backend,
  ) {
    this.schedule = new Schedule(context, backend);
  }

  *run(): Task {
    const { context, schedule } = this;
    const { clock } = context;
    for (;;) {
      if (!schedule.isNeeded) {
        yield* clock.until(() => schedule.isNeeded);
        schedule.begin();
      }
      yield* clock.untilDue(() => (schedule.isNeeded ? schedule.dueAt : clock.now));
      for (const question of schedule.isNeeded ? schedule.take() : []) {
        const hasPassed = yield* withProbes(context, (probes) => this.examine(probes, question));
        if (!hasPassed) break;
      }
    }
  }

  /** Asks the question, and holds the trials that follow from it. Returns whether the server passed. */
  private *examine(probes: Probes, question: Question): Task<boolean> {
    const { clock } = this.context;
    const canary = probes.send(this.backend, question);
    yield* clock.untilDue(() => (canary.isOver ? clock.now : this.overdueAt(canary)));
    const since = this.waitBeganAt(canary);

    // A server that says nothing is first tried for life. That question skips queues, webhooks and
    // etcd, so a witness can pass it although all servers have trouble with those.
    const isSilent = !canary.isAnswered && question !== 'life';
    const life = isSilent ? yield* probes.ask(this.backend, 'life', rules.ROUND_MS) : undefined;
    const hasPassed =
      (!life || canary.isAnswered || (yield* this.judge(probes, life, since))) &&
      (yield* this.judge(probes, canary, since));

    const askedMs = Math.max(...probes.all.map(retryAfterMs));
    if (askedMs > 0 && question !== 'life') this.schedule.restAfterOverload(question, askedMs);
    // Giving a probe up can cost the server a handshake, so late answers get a moment to come.
    const graceMs = this.context.settings().stallTimeout / 2;
    if (hasPassed) yield* clock.wait(graceMs, () => probes.all.every(({ isOver }) => isOver));
    return hasPassed;
  }

  private overdueAt(canary: Probe): number {
    const leastMs = this.backend.evidence.roundTrip.stretch(rules.ROUND_MS);
    return Math.max(canary.sentAt + leastMs, this.waitBeganAt(canary) + rules.OVERDUE_MS);
  }

  /** When the canary was sent, unless a client began to wait just before that. */
  private waitBeganAt({ sentAt }: Probe): number {
    const since = this.backend.evidence.lastStalled?.waitingSince() ?? sentAt;
    return sentAt - since <= rules.FRESH_WAIT_MS ? Math.min(since, sentAt) : sentAt;
  }

  /** Tries the server unless the probe has passed, and acts on the outcome. Returns whether it passed. */
  private *judge(probes: Probes, probe: Probe, since: number): Task<boolean> {
    const { context, schedule } = this;
    const { evidence } = this.backend;
    if (probe.passed) return this.notePass(probe);
    // Neither says that open connections are broken. The checks steer new ones away.
    if (probe.result?.kind === 'refused' || probe.result?.kind === 'local') {
      evidence.alarms.checkOnNewConnection.raise();
      return false;
    }

    const followsDraw = this.followsDraw(probe.question);
    const outcome = yield* new Trial(context, probes, { probe, since, followsDraw }).hold();
    const { now } = context.clock;
    if (outcome.name === 'acquitted') {
      schedule.restAfterAcquittal(probe.question);
      if (outcome.roundsLost >= rules.ROUNDS / 2) evidence.lapse.note(now);
      return outcome.answer !== undefined && this.notePass(outcome.answer);
    }
    evidence.finding = { ...outcome, at: now };
    if (outcome.name === 'convicted') yield* this.convict(outcome, since);
    else {
      schedule.restAfterDraw(probe.question);
      evidence.alarms.check.raise();
    }
    return false;
  }

  /** `/readyz` is cached, so it goes on failing after any fault that the servers have shared. */
  private followsDraw(question: Question): boolean {
    const { drawRests, clock } = this.context;
    const rests = question === 'readiness' ? Object.values(drawRests) : [drawRests[question]];
    return rests.some((rest) => rest.wasUsedLately(clock.now));
  }

  private notePass(answer: Probe): true {
    const { evidence } = this.backend;
    const { finding } = evidence;
    // That it is alive settles no draw on another question.
    const isDrawn = finding?.name === 'draw' && finding.charge.question !== 'life';
    if (answer.question !== 'life' || !isDrawn)
      evidence.finding = { name: 'passed', answer, at: this.context.clock.now };
    return true;
  }

  private *convict(outcome: Outcome & { name: 'convicted' }, since: number): Task {
    const { context, backend } = this;
    const { clock } = context;
    const { charge, timelyMs, failedWitnesses } = outcome;
    const { question } = charge;
    const { stallTimeout } = context.settings();
    const isFlapping = backend.evidence.lapse.isFresh(clock.now);
    const { verdict, ...grounds } = describeConviction(outcome, stallTimeout, isFlapping);
    const endsAny = backend.isCarrying;

    backend.evidence.standing.takeOut(verdict, {
      question,
      timelyMs,
      verdict,
      reason: grounds.reason,
    });
    // Its clients must not land on a server that failed the same question.
    for (const { evidence } of failedWitnesses) evidence.failedAsWitness.note(clock.now);
    context.announce(backend);
    cut(context, backend, [...backend.connections], grounds);

    // If a patient trial would have acquitted it, the cut gained little, and more stalls may follow.
    const leftMs = since + rules.PATIENT_TRIAL_MS - clock.now;
    if (!endsAny || leftMs <= 0) return;
    yield* clock.wait(leftMs);
    const answer = yield* withProbes(context, (probes) => probes.ask(backend, question, timelyMs));
    if (answer.passed) context.needlessCut.note(clock.now);
  }
}
