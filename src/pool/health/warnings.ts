/** Says once, for all backends together, what apilb cannot see. */
import type { Backend } from '../backend.js';
import { BLIND_MS, STARTING_MS } from '../timings.js';
import type { Turn } from '../turn.js';

export class Warnings {
  private hasToldOfHidden = false;
  private hiddenSince = Infinity;
  private blindAt = -Infinity;

  advance(backends: readonly Backend[], turn: Turn): void {
    if (!this.hasToldOfHidden) this.tellOfHiddenReadiness(backends, turn);
    const { address, evidence } = backends.find((one) => one.evidence.blindness) ?? {};
    if (!evidence?.blindness) return;
    const message = `cannot probe ${address ?? ''}: ${evidence.blindness.reason}; its failures may go unnoticed meanwhile`;
    // It is given again only after a minute in which every backend could be probed.
    if (turn.now - this.blindAt >= BLIND_MS) turn.emit({ type: 'warning', message });
    this.blindAt = turn.now;
  }

  private tellOfHiddenReadiness(backends: readonly Backend[], turn: Turn): void {
    const results = backends.map(({ evidence }) => evidence.readiness.good?.result);
    const hidden = results.filter((result) => result?.kind === 'hidden');
    this.hiddenSince = hidden.length > 0 ? Math.min(this.hiddenSince, turn.now) : Infinity;
    // A server that is starting says 403.
    const lasting = hidden.find(({ status, why }) => status === 401 || why !== undefined);
    if (!lasting && turn.waitUntil(this.hiddenSince + STARTING_MS)) return;
    this.hasToldOfHidden = true;
    const { status, why } = lasting ?? hidden[0] ?? {};
    const fix = why
      ? 'run apilb on a newer Node, or let the servers take X25519 or P-256 too'
      : 'give apilb credentials with --kubeconfig, or let anonymous clients read /readyz';
    const message =
      `${why ?? `/readyz answers ${status ?? ''}`}, so readiness is hidden: a frozen or dead server is ` +
      `still caught, but one that has lost etcd or is shutting down is not; ${fix}`;
    turn.emit({ type: 'warning', message });
  }
}
