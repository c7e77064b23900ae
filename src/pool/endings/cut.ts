/** Cuts the connections of a server that has a fault. It is the one dangerous act, so it needs proof. */
import { formatDuration } from '../../values/duration.js';
import type { Backend, Connection } from '../backend.js';
import { FAULTS, type Fault } from '../health/faults.js';
import { noteClients } from '../reporting/clients.js';
import { describeSilence } from '../reporting/silence.js';
import { restedAt } from '../rest.js';
import type { Turn } from '../turn.js';
import { Proof } from './proof.js';

export class Cuts {
  private readonly proofs = new WeakMap<Backend, Partial<Record<Fault['kind'], Proof>>>();
  private readonly restsUntil = new WeakMap<Backend, number>();

  constructor(private readonly onOutpaced: (backend: Backend, turn: Turn) => void) {}

  advance(backend: Backend, backends: readonly Backend[], turn: Turn): void {
    for (const fault of backend.evidence.faults) {
      const { kind, since, speed } = fault;
      const proofs = this.proofs.get(backend) ?? {};
      // A comparison is what takes a slow server out, so it is made with no connection to cut too.
      const isAtIssue = speed ? fault.witnessFrom < Infinity : backend.connections.size > 0;
      if (!isAtIssue || proofs[kind]?.since !== since) proofs[kind] = undefined;
      if (!isAtIssue || !FAULTS[kind].cut) continue;
      const proof = (proofs[kind] ??= new Proof(backend, since));
      this.proofs.set(backend, proofs);
      const broken = this.onlyBrokenBy(fault, backend, turn);
      if (broken?.length === 0) continue;
      const others = backends.filter((other) => other !== backend);
      if (!turn.waitUntil(proof.advance(fault, others, turn)))
        this.cut(proof, fault, broken ?? [...backend.connections], turn);
    }
  }

  /** Undefined if the fault breaks all connections. Otherwise those that are seen to be broken by now. */
  private onlyBrokenBy(fault: Fault, backend: Backend, turn: Turn): Connection[] | undefined {
    const { now, heartbeat } = turn;
    const { evidence } = backend;
    // A heartbeat that fails shows that old clients are not served either.
    if (heartbeat.stillSince !== undefined && heartbeat.isFailing(now)) return undefined;
    if (!fault.isConfirmed || FAULTS[fault.kind].probe !== 'life') return undefined;
    if (turn.waitUntil(this.restsUntil.get(backend) ?? now)) return [];
    this.restsUntil.set(backend, restedAt(now, backend.connections.size));
    const connections = [...backend.connections];
    const hears = (connection: Connection): boolean => {
      const { received, sinceReceivedMs } = connection.activity();
      return received > 0 && now - sinceReceivedMs > (evidence.life.redialedAt ?? 0);
    };
    // Bytes on any connection show that the server lives, whatever has become of the probes. A pod's
    // protect only its own connection, since a slow reader gets old bytes for as long as it likes.
    const lives = fault.kind === 'refusing' || connections.some((one) => !one.isPod && hears(one));
    const isAbandoned = (one: Connection): boolean =>
      !turn.waitUntil(one.abandonedAt(evidence.stallMs(turn), now));
    return connections.filter((one) => !(lives || hears(one)) || isAbandoned(one));
  }

  private cut(proof: Proof, fault: Fault, broken: Connection[], turn: Turn): void {
    const backend = proof.accused;
    const { kind, speed } = fault;
    const cause = FAULTS[kind].cut ?? 'down';
    const witnesses = proof.witnesses.map(({ address }) => address).join(', ');
    const silence = kind === 'silent' ? describeSilence(backend) : undefined;
    let reason = `${fault.reason}, and ${witnesses} answered${silence ? `; ${silence}` : ''}`;
    if (speed) {
      const took = formatDuration(Math.max(1, proof.quickestMs(speed)));
      reason = `slow: ${speed.lag?.reason ?? ''}, while ${witnesses} took ${took}`;
      speed.outpaced(reason);
      this.onOutpaced(backend, turn);
    }
    if (broken.length === 0) return;
    const cut = { ...noteClients(backend, broken, turn.now), cause, reason };
    for (const connection of broken) backend.cut(connection, cause, turn.now);
    turn.emit({ type: 'cut', ...cut });
  }
}
