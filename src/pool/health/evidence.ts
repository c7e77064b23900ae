/** All that is known of one server's health. */
import type { ProbeResult, Question, Verdict } from '../types.js';
import type { Flow } from './flow.js';
import { Alarm, Memory } from './ration.js';
import { RoundTrip } from './round-trip.js';
import { AVOID_MS, CLOSE_WATCH, OTHER_ALARMS, RECHECKS } from './rules.js';
import { Standing } from './standing.js';

/** What became of one probe. */
export interface Answer {
  readonly backend: { readonly address: string };
  readonly question: Question;
  readonly result: ProbeResult | undefined;
  readonly tookMs: number;
  readonly provesHealth: boolean;
}

/** How the last canary ended. It `passed` if it needed no trial, or was acquitted. */
export type Finding = { readonly at: number } & (
  | { readonly name: 'passed'; readonly answer: Answer }
  | { readonly name: 'draw'; readonly charge: Answer; readonly testimony: readonly Answer[] }
  | { readonly name: 'convicted' }
);

export class Evidence {
  readonly standing = new Standing();
  /** Noted when it has failed a check or half a trial, and then passed. */
  readonly lapse = new Memory(CLOSE_WATCH.forMs);
  /** Noted when it has failed as a witness in a trial that convicted another. */
  readonly failedAsWitness = new Memory(AVOID_MS);
  /** Noted when a client would move to it, once it has passed a canary. */
  readonly candidacy = new Memory(CLOSE_WATCH.forMs);

  /** Anyone may raise these. They only bring a probe forward. */
  readonly alarms = {
    canary: new Alarm(OTHER_ALARMS),
    check: new Alarm(RECHECKS),
    checkOnNewConnection: new Alarm(RECHECKS),
  };

  // checks.ts writes these five.
  readonly roundTrip = new RoundTrip();
  /** What the checks say of it, while it is in. */
  checked: Verdict = { health: 'unknown', reason: 'not yet probed' };
  /** The result of the last check that reached it; undefined if that had none. */
  readiness: ProbeResult | undefined;
  /** Set while this machine cannot probe it. */
  blindness: { readonly since: number; readonly reason: string } | undefined;
  /** When it was last out, or failed a check. */
  troubledAt: number | undefined;

  /** Why new clients go elsewhere, while it is losing a trial. trial.ts writes it. */
  suspicion: string | undefined;
  /** canary.ts writes it. */
  finding: Finding | undefined;
  /** The last of its connections on which a request got no prompt answer. The pool writes it. */
  lastStalled: Flow | undefined;

  get verdict(): Verdict {
    const { standing, suspicion, checked } = this;
    if (standing.verdict) return standing.verdict;
    const isLosing = suspicion !== undefined && checked.health !== 'suspect';
    return isLosing ? { health: 'suspect', reason: suspicion } : checked;
  }

  /** Whether its last check named `etcd` or `etcd-readiness` as failing. */
  get reportsEtcdLost(): boolean {
    const { readiness } = this;
    return readiness?.kind === 'failing' && readiness.checks.some((one) => one.startsWith('etcd'));
  }

  /** Whether it answers checks without saying if it is ready. */
  get hidesReadiness(): boolean {
    return this.readiness?.kind === 'hidden' || this.readiness?.kind === 'overloaded';
  }
}
