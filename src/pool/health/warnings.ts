/** Says once, for all backends together, what apilb cannot see. */
import type { Backend } from '../backend.js';
import { STARTING_MS } from '../timings.js';
import type { Turn } from '../turn.js';

export class HiddenReadinessWarning {
  private state: { name: 'shown' } | { name: 'hidden'; since: number } | { name: 'given' } = {
    name: 'shown',
  };

  /** Returns when it next needs to look. */
  advance(backends: readonly Backend[], turn: Turn): number {
    if (this.state.name === 'given') return Infinity;
    if (!backends.some(({ evidence }) => evidence.hidesReadiness)) {
      if (this.state.name === 'hidden') this.state = { name: 'shown' };
      return Infinity;
    }
    if (this.state.name === 'shown') this.state = { name: 'hidden', since: turn.now };
    const statuses = backends.flatMap(({ evidence }) => {
      const result = evidence.readiness.good?.result;
      return result?.kind === 'hidden' ? [result.status] : [];
    });
    const dueAt = statuses.includes(401) ? turn.now : this.state.since + STARTING_MS;
    if (dueAt > turn.now) return dueAt;
    this.state = { name: 'given' };
    turn.emit({
      type: 'warning',
      message:
        `/readyz answers ${statuses[0] ?? ''}, so readiness is hidden: a frozen or dead server is ` +
        'still caught, but one that has lost etcd or is shutting down is not; give apilb ' +
        'credentials with --kubeconfig, or let anonymous clients read /readyz',
    });
    return Infinity;
  }
}

/** Given again only after every backend could be probed. */
export class BlindWarning {
  private isGiven = false;

  advance(backends: readonly Backend[], turn: Turn): void {
    const blind = backends.find(({ evidence }) => evidence.whyBlind !== undefined);
    if (blind && !this.isGiven) {
      const why = blind.evidence.whyBlind ?? '';
      const message = `cannot probe ${blind.address}: ${why}; its failures may go unnoticed meanwhile`;
      turn.emit({ type: 'warning', message });
    }
    this.isGiven = blind !== undefined;
  }
}
