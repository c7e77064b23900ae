/**
 * Finds the servers on which a watch's events come so often that an unanswered request would go
 * unseen: through TLS, an event looks like an answer.
 */
import type { Backend, Connection } from '../backend.js';
import { ASKS_WITHIN_MS, NOISE_MS, STREAM_GAP_MS, STREAM_LOOK_MS } from '../timings.js';

export class Streams {
  private lookedAt = -Infinity;
  /** The backends that were streaming at the last look, and were not suspected then. */
  private streaming: readonly Backend[] = [];

  deadline(backends: readonly Backend[]): number {
    const hasClient = backends.some(({ connections }) => connections.size > 0);
    return hasClient ? this.lookedAt + STREAM_LOOK_MS : Infinity;
  }

  /** Returns the backends to suspect. That takes two looks, since a lone event hides nothing. */
  look(backends: readonly Backend[], now: number): Backend[] {
    const streaming = backends.filter((backend) => isStreaming(backend));
    const suspects = streaming.filter((backend) => this.streaming.includes(backend));
    this.streaming = streaming.filter((backend) => !suspects.includes(backend));
    this.lookedAt = now;
    return suspects;
  }
}

export function isStreaming({ connections }: Backend, withPods = true): boolean {
  for (const one of connections) if ((withPods || !one.isPod) && mayHideRequest(one)) return true;
  return false;
}

function mayHideRequest(connection: Connection): boolean {
  if (connection.protocol !== 'http2') return false;
  const { sinceAskedMs, sinceReceivedMs } = connection.activity();
  const isUnasked = sinceAskedMs - sinceReceivedMs > NOISE_MS;
  return sinceReceivedMs < STREAM_GAP_MS && isUnasked && sinceAskedMs < ASKS_WITHIN_MS;
}
