/** Cuts a connection that is dead while its server is well, as when a NAT has forgotten it. */
import { formatDuration } from '../../values/duration.js';
import type { Backend, Connection } from '../backend.js';
import { Delivery } from '../health/delivery.js';
import type { Wait } from '../health/flow.js';
import { noteClients } from '../reporting/clients.js';
import { restedAt } from '../rest.js';
import { GUESS_GAPS, INSPECTION, LATE_SHARE, RENEWAL, REPORTS } from '../timings.js';
import type { Turn } from '../turn.js';

// Traffic waits while a turn runs, and this many take a few milliseconds.
const MOST_IN_A_TURN = 500;

export interface DeadHost {
  /** Runs `news` between turns, and schedules a turn for the time that it returns. */
  note(news: (now: number) => number): void;
  hasLostAddress(host: string): boolean;
}

export class DeadConnections {
  private readonly waiting = new Map<Connection, Delivery>();
  /** Where the last turn stopped, if it did not get through them all. */
  private pass: IterableIterator<Delivery> | undefined;
  private restsUntil = -Infinity;
  private readonly podToldAt = new WeakMap<Backend, number>();

  constructor(private readonly host: DeadHost) {}

  /** Watches a connection until it is answered or over. Returns when it first needs a turn. */
  watch(connection: Connection, now: number): number {
    if (!this.waiting.has(connection)) this.waiting.set(connection, new Delivery(connection));
    return Math.max(now, this.restsUntil);
  }

  advance(turn: Turn): void {
    if (turn.waitUntil(this.restsUntil)) return;
    this.restsUntil = restedAt(turn.now, Math.min(this.waiting.size, MOST_IN_A_TURN));
    // What earlier turns of this pass saw is out of date, so another pass follows.
    if (this.pass) turn.wakeBy(turn.now + INSPECTION.firstMs);
    let looked = 0;
    for (const delivery of (this.pass ??= this.waiting.values())) {
      this.review(delivery, turn);
      if (++looked === MOST_IN_A_TURN) return turn.wakeBy(this.restsUntil);
    }
    this.pass = undefined;
  }

  private review(delivery: Delivery, turn: Turn): void {
    const { connection } = delivery;
    const wait = connection.entry.isListed ? connection.wait() : undefined;
    const { life, readiness } = connection.backend.evidence;
    const hasLostAddress = (): boolean => this.host.hasLostAddress(connection.control.source());
    if (!wait || turn.settings.health === 'none') return void this.waiting.delete(connection);
    if (life.suspicion !== undefined || life.refusal || !readiness.good)
      return delivery.serverTroubled(turn.now);
    if (!turn.waitUntil(delivery.deadline(wait))) {
      delivery.inspecting(turn.pausedAt);
      connection.control.retransmits((count) =>
        this.host.note((now) => {
          delivery.inspected(count, wait, hasLostAddress, now);
          return Math.max(count > 0 ? now : delivery.deadline(wait), this.restsUntil);
        }),
      );
    }
    const why = whyDead(delivery, wait, turn);
    if (why !== undefined) this.cut(connection, why, turn);
  }

  private cut(connection: Connection, why: string, turn: Turn): void {
    const { backend, isPod } = connection;
    const clients = noteClients(backend, [connection], turn.now);
    backend.cut(connection, 'dead', turn.now);
    // A pod can bring this about as often as it likes, so only the metrics count each one.
    if (isPod && turn.now < (this.podToldAt.get(backend) ?? -Infinity) + REPORTS.eventGapMs) return;
    if (isPod) this.podToldAt.set(backend, turn.now);
    const reason = `the connection is dead: ${why}, and a new one works`;
    turn.emit({ type: 'cut', ...clients, cause: 'dead', reason });
  }
}

/** Undefined until it is dead and a new connection works. It asks for the probes that would show that. */
function whyDead({ connection, state }: Delivery, wait: Wait, turn: Turn): string | undefined {
  const { now } = turn;
  const { evidence } = connection.backend;
  const { life, probes, penalty, roundTrip } = evidence;
  const stallMs = evidence.stallMs(turn);
  const isAdmittedSince = (time: number): boolean => {
    if (life.admittedAt >= time) return true;
    if (!connection.isPod) life.questioned(now);
    else probes.need('life', Math.max(time, probes.sentAt('life') + GUESS_GAPS.pod.maxMs));
    return false;
  };
  if (state.name === 'retransmitting') isAdmittedSince(state.since);
  // The whole network may have failed since the first proof. A new one takes four round trips.
  if (state.name === 'lost' && !turn.waitUntil(wait.since + stallMs))
    return isAdmittedSince(state.foundAt - 8 * roundTrip.leastMs) ? state.why : undefined;
  // A middlebox may acknowledge bytes and lose them.
  if (state.name !== 'acknowledged' || turn.settings.health !== 'readyz') return undefined;
  const inVainAt = renewedInVainAt(connection, wait, turn) + stallMs;
  const givenUpAt = Math.min(connection.abandonedAt(stallMs, now), inVainAt);
  // A ping that has only just got through needs time for its answer.
  const deadAt = Math.max(givenUpAt, penalty.calmAt, state.since + stallMs);
  if (turn.waitUntil(deadAt) || !isAdmittedSince(givenUpAt)) return undefined;
  const silence = formatDuration(Math.floor((now - wait.since) / 1000) * 1000);
  return `its client gave a request up and has heard nothing for ${silence}`;
}

/** An older kubelet sends no ping as it gives up. This asks for the dry run that shows it is lost. */
function renewedInVainAt(connection: Connection, wait: Wait, turn: Turn): number {
  const { stillSince = -Infinity } = turn.heartbeat;
  const { evidence } = connection.backend;
  const { writes, penalty, probes } = evidence;
  const { sinceGaveUpMs, sinceReceivedMs } = connection.activity();
  // One whose ping has been answered sends no second, although its connection works.
  const hasHadPingAnswered = sinceGaveUpMs < Infinity && sinceGaveUpMs > sinceReceivedMs;
  if (connection.protocol !== 'http2' || connection.isPod || hasHadPingAnswered) return Infinity;
  // It was waiting when the renewal was due, and asked again when that would have timed out.
  const retriesAt = Math.max(turn.heartbeat.nextRenewalAt(turn), wait.since) + RENEWAL.periodMs;
  if (wait.since > stillSince || wait.lastAskedAt < retriesAt - RENEWAL.slackMs) return Infinity;
  // A request that was sent while others hung may hang on after the server has recovered.
  if (wait.lastAskedAt <= Math.max(penalty.troubledAt, writes.unseenUntil)) return Infinity;
  if (writes.quickMs === undefined || evidence.hasLagged(turn.now)) return Infinity;
  // A dry run must follow its last request, or be fresh, for a client that never stops asking.
  const from = Math.min(wait.lastAskedAt, turn.now - turn.settings.stallTimeout * LATE_SHARE);
  if (!probes.underWay('write')) probes.need('write', from);
  return writes.sentAt >= from ? retriesAt : Infinity;
}
