import { isQuiet } from '../pool/endings/quiet.js';
import type { Pool } from '../pool/pool.js';
import { ProxyTotals, type RejectionReason } from '../pool/totals.js';
import { List } from '../values/list.js';
import type { Log } from '../values/log.js';
import { sleep } from '../values/sleep.js';
import type { Link, LinkHandler } from './relay.js';
import { Session, type SessionHost } from './session.js';
import { Sweep } from './sweep.js';

const QUIET_POLL_MS = 20;
const REJECTION_LOG_MS = 60_000;
const REJECTIONS: Readonly<Record<RejectionReason, string>> = {
  'no-backend': 'no source lists a backend',
  refused: 'every backend refused',
  timeout: 'no backend answered within --connect-timeout',
  limit: 'there are too many connections; raise --max-connections or the file limit',
};

/** All the clients' sessions, and the limit on their number. */
export class Proxy implements SessionHost {
  readonly sweep = new Sweep();
  readonly totals = new ProxyTotals();
  private readonly sessions = new List<Session>();
  /** Sessions that have not been seen to send a byte, oldest first. */
  private readonly mute = new List<Session>();
  private readonly loggedAt = new Map<RejectionReason, number>();

  constructor(
    readonly pool: Pool,
    private readonly log: Log,
    public maxConnections: number,
  ) {}

  readonly accept = (link: Link): LinkHandler => {
    const session = new Session(link, this);
    if (this.sessions.size >= this.maxConnections) {
      this.rejected('limit');
      if (!this.makeRoom()) {
        link.reset();
        return session;
      }
    }
    this.sessions.add(session.entry);
    this.mute.add(session.muteEntry);
    session.start();
    return session;
  };

  spoke(session: Session): void {
    this.mute.delete(session.muteEntry);
  }

  finished(session: Session): void {
    this.sessions.delete(session.entry);
    this.mute.delete(session.muteEntry);
  }

  rejected(reason: RejectionReason): void {
    const total = ++this.totals.rejections[reason];
    const now = performance.now();
    if (now - (this.loggedAt.get(reason) ?? -Infinity) < REJECTION_LOG_MS) return;
    this.loggedAt.set(reason, now);
    this.log.warn({ reason, total }, `turning clients away: ${REJECTIONS[reason]}`);
  }

  /** Closes each connection at a quiet moment, and resets those that have had none in time. */
  async closeAll(withinMs: number): Promise<void> {
    const deadline = performance.now() + withinMs;
    for (;;) {
      const isLate = performance.now() >= deadline;
      for (const session of this.sessions) {
        if (isQuiet(session.activity())) session.close();
        else if (isLate) session.reset();
      }
      if (this.sessions.size === 0) return this.sweep.stop();
      await sleep(QUIET_POLL_MS);
    }
  }

  private makeRoom(): boolean {
    for (let session = this.mute.first; session; session = this.mute.first) {
      // If the backend spoke first, the client's bytes have passed unseen.
      this.mute.delete(session.muteEntry);
      if (session.activity().sent > 0) continue;
      session.reset();
      return true;
    }
    return false;
  }
}
