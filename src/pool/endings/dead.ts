/** Cuts a connection that is dead while its server is well, as when a NAT has forgotten it. */
import { formatDuration } from '../../values/duration.js';
import type { Connection } from '../backend.js';
import { Delivery } from '../health/delivery.js';
import { timesRequests } from '../surroundings.js';
import { GIVEN_UP_MS } from '../timings.js';
import type { Turn } from '../turn.js';

export class DeadConnections {
  private readonly waiting = new Map<Connection, Delivery>();

  constructor(private readonly takeTurn: (news: (turn: Turn) => void) => void) {}

  /** Watches a connection until it is answered or over. Returns when it first needs a turn. */
  watch(connection: Connection): number {
    const delivery = this.waiting.get(connection) ?? new Delivery();
    this.waiting.set(connection, delivery);
    return delivery.deadline(Infinity);
  }

  /** Returns when it next needs to look. */
  advance(turn: Turn): number {
    let deadline = Infinity;
    for (const [connection, delivery] of this.waiting) {
      const wait = connection.entry.isListed ? connection.wait() : undefined;
      if (!wait || turn.settings.health === 'none') {
        this.waiting.delete(connection);
      } else if (connection.backend.health !== 'ready') {
        delivery.serverTroubled(turn.now);
      } else {
        const byKernel = this.judgeByKernel(connection, delivery, wait.lastAskedAt, turn);
        const byRetry = delivery.isLost ? Infinity : judgeByRetry(connection, turn);
        deadline = Math.min(deadline, byKernel, byRetry);
      }
    }
    return deadline;
  }

  private judgeByKernel(
    connection: Connection,
    delivery: Delivery,
    lastAskedAt: number,
    turn: Turn,
  ): number {
    const { evidence } = connection.backend;
    const hasProof = (): boolean =>
      evidence.admission.isProvenSince(delivery.wantsProofSince ?? -Infinity);
    const stalledAt = (connection.waitingSince() ?? 0) + evidence.stallMs(turn);
    if (delivery.isLost) {
      if (turn.now < stalledAt) return stalledAt;
      return cut(connection, 'its bytes go unacknowledged', turn);
    }
    if (delivery.wantsProofSince !== undefined && !hasProof()) evidence.testAdmission(turn.now);
    if (turn.now < delivery.deadline(lastAskedAt)) return delivery.deadline(lastAskedAt);
    delivery.inspecting();
    connection.control.retransmits((count) =>
      this.takeTurn(({ now }) =>
        delivery.inspected(count, { hasProof: hasProof(), isCalm: evidence.isCalm(now) }, now),
      ),
    );
    return Infinity;
  }
}

/**
 * A middlebox may acknowledge bytes and lose them. On HTTP/2, where even an upload hears from a
 * live server, a client that has tried again and still hears nothing shows that, if a real request
 * is served meanwhile. Without one, it could be a server that is slow.
 */
function judgeByRetry(connection: Connection, turn: Turn): number {
  const { now, settings } = turn;
  const { evidence } = connection.backend;
  const wait = connection.wait();
  if (!timesRequests(settings) || connection.protocol !== 'http2') return Infinity;
  if (wait?.retriedAt === undefined) return Infinity;
  const deadAt = Math.max(wait.retriedAt + evidence.stallMs(turn), wait.since + GIVEN_UP_MS);
  if (now < deadAt) return deadAt;
  // The silence is the connection's own only if the server has been well all the while.
  if (evidence.standing.troubledAt >= wait.since || !evidence.isCalm(now)) return Infinity;
  if (!evidence.admission.isProvenSince(deadAt)) evidence.testAdmission(now);
  evidence.timeRequestSince(deadAt, now);
  const isServing = evidence.speed.name === 'quick' && evidence.speed.sentAt >= deadAt;
  if (!isServing || !evidence.admission.isProvenSince(deadAt)) return Infinity;
  return cut(
    connection,
    `it has asked again and heard nothing for ${formatDuration(Math.floor((now - wait.since) / 1000) * 1000)}`,
    turn,
  );
}

function cut(connection: Connection, why: string, turn: Turn): number {
  const { backend } = connection;
  backend.cut(connection, 'dead', turn.now);
  const reason = `the connection is dead: ${why}, and a new one works`;
  turn.emit({ type: 'cut', address: backend.address, connections: 1, cause: 'dead', reason });
  return Infinity;
}
