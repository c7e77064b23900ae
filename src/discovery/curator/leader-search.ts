import { type Address, formatAddress } from '../../values/address.js';
import { messageOf } from '../../values/errors.js';
import type { CuratorConnection, Ending } from './connection.js';

const MAX_HOPS = 3; // one is usual; more only while an election settles
const MAX_REPORTED_FAILURES = 3;

export interface SearchPlan {
  /** In the order to ask them. */
  readonly candidates: readonly Address[];
  readonly rivalMs: number;
  readonly connectedRivalMs: number;
  readonly signal: AbortSignal;
  readonly connect: (address: Address) => CuratorConnection;
  /** Gets the events of one curator only, and returns whether the backlog is complete. */
  readonly onEvent: (event: Buffer, from: Address) => boolean;
}

interface Failure extends Ending {
  readonly address: string;
}

/**
 * Asks the candidates for a watch, goes where followers point, and stays with the first curator
 * that sends an event. Resolves, with nothing left open, to why there is no watch any more.
 */
export function searchAndWatch(plan: SearchPlan): Promise<Ending> {
  const asked = new Set<string>();
  const open = new Set<CuratorConnection>();
  const failures: Failure[] = [];
  let leader: CuratorConnection | undefined;
  let rivalTimer: NodeJS.Timeout | undefined;
  let searching = true;

  function stopSearching(keep?: CuratorConnection): void {
    searching = false;
    clearTimeout(rivalTimer);
    for (const connection of open) if (connection !== keep) connection.close();
  }

  async function visit(address: Address, hops: number): Promise<void> {
    const name = formatAddress(address);
    asked.add(name);
    const connection = plan.connect(address);
    open.add(connection);
    let outcome: Ending | Address = await connection.watch((event) => {
      if (!leader) stopSearching((leader = connection));
      return plan.onEvent(event, address);
    });
    if (searching && outcome.kind === 'follower') outcome = await connection.findLeader();
    connection.close();
    open.delete(connection);

    if (leader && leader !== connection) return;
    if ('kind' in outcome) {
      failures.push({ ...outcome, address: name });
    } else if (searching && hops < MAX_HOPS && !asked.has(formatAddress(outcome))) {
      await visit(outcome, hops + 1);
    } else {
      const reason = `says that ${formatAddress(outcome)} leads`;
      failures.push({ kind: 'follower', reason, address: name });
    }
  }

  return new Promise((resolve, reject) => {
    const abort = (): void => stopSearching();
    plan.signal.addEventListener('abort', abort);
    let visits = 0;

    function askNext(): void {
      clearTimeout(rivalTimer);
      const next = searching
        ? plan.candidates.find((one) => !asked.has(formatAddress(one)))
        : undefined;
      if (next) {
        visits++;
        rivalTimer = setTimeout(askRival, plan.rivalMs, performance.now());
        visit(next, 0).then(afterVisit, (error: unknown) => {
          stopSearching();
          reject(new Error(`cannot ask curator ${formatAddress(next)}: ${messageOf(error)}`));
          afterVisit();
        });
      } else if (visits === 0) {
        plan.signal.removeEventListener('abort', abort);
        resolve(summarize(failures));
      }
    }

    // A follower answers at once, so a curator that is connected and silent is the leader at work.
    function askRival(since: number): void {
      const isAtWork = [...open].some((connection) => connection.isConnected);
      if (!isAtWork || performance.now() - since >= plan.connectedRivalMs) askNext();
      else rivalTimer = setTimeout(askRival, plan.rivalMs, since);
    }

    function afterVisit(): void {
      visits--;
      askNext();
    }

    askNext();
  });
}

/** What an operator must fix comes first. The order is fixed, so that a retry reads the same. */
function summarize(failures: readonly Failure[]): Ending {
  const rank = { rejected: 0, failed: 1, follower: 2 };
  const lines = failures
    .toSorted((a, b) => rank[a.kind] - rank[b.kind] || (a.address < b.address ? -1 : 1))
    .map(({ address, reason }) => `curator ${address}: ${reason}`);
  const more = lines.length - MAX_REPORTED_FAILURES;
  if (more > 0) lines.splice(MAX_REPORTED_FAILURES, more, `and ${more} more`);
  const isRejected = failures.some(({ kind }) => kind === 'rejected');
  return { kind: isRejected ? 'rejected' : 'failed', reason: lines.join('; ') };
}
