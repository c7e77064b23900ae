import type { Member, Policy, SourceRole } from '../pool/types.js';
import type { Log } from '../values/log.js';

/** Something that knows where the API servers are. */
export interface Source {
  /** Unique within a balancer. It labels the source in status, metrics and the state file. */
  readonly name: string;
  /** `member` unless given. */
  readonly role?: SourceRole;
  /**
   * Follows the membership until the signal aborts, and then settles with nothing left open.
   * If it rejects sooner, the source turns stale, keeps its last set, and is run again after a
   * backoff. If it resolves sooner, it has no more to say.
   */
  run(context: SourceContext): Promise<void>;
}

export interface SourceContext {
  readonly signal: AbortSignal;
  readonly log: Log;
  /**
   * Replaces this source's whole set; publishing the same set again costs nothing. With `error`
   * the set is taken and the source shows as stale, for a source of which only a part failed.
   */
  publish(members: readonly Member[], error?: string): void;
  /** For the `policy` role, in place of `publish`. */
  publishPolicy(policy: Policy): void;
  /** Shows the source as stale, and keeps its set, while it goes on trying. */
  fail(error: string): void;
  /** This source's last set, which after a restart comes from the state file. */
  lastPublished(): readonly Member[];
  /** Whether clients are being served, so that there is no hurry. */
  hasReadyBackend(): boolean;
  /** `serving` is ready with connections on it, and `down` does not answer. Otherwise undefined. */
  conditionOf?(address: string): 'serving' | 'down' | undefined;
  /** Where else this source can be asked, as `remember` last had it, also before a restart. */
  remembered(): readonly string[];
  remember(addresses: readonly string[]): void;
}
