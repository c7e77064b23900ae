import { formatDuration } from '../values/duration.js';
import { drainEntries } from './membership/policy.js';
import type { MoveReason, PoolChange } from './types.js';

const MOVES: Readonly<Record<MoveReason, string>> = {
  drain: 'its server is drained',
  age: 'it has reached --max-connection-age',
  return: 'it returns to where it belongs',
};

/** One sentence for a change, as the log and `apilb watch` say it. */
export function describe(change: PoolChange): string {
  switch (change.type) {
    case 'join':
    case 'leave': {
      const who = change.name === null ? change.address : `${change.address} (${change.name})`;
      const sources = change.sources.join(', ');
      return change.type === 'join'
        ? `${who} joined: listed by ${sources}`
        : `${who} left: no longer listed by ${sources}`;
    }
    case 'health':
      return `${change.address} is ${change.health}: ${change.reason}`;
    case 'membership':
      return `${change.address} is now ${change.membership}: ${change.reason}`;
    case 'source':
      return `source ${change.name} is ${change.state}${change.error === null ? '' : `: ${change.error}`}`;
    case 'cut': {
      const count = change.connections === 1 ? '1 connection' : `${change.connections} connections`;
      return `cut ${count} to ${change.address}: ${change.reason}`;
    }
    case 'move': {
      const to = change.to === null || change.to === change.address ? '' : ` to ${change.to}`;
      return `moved ${change.client || 'a client'} from ${change.address}${to}: ${MOVES[change.reason]}`;
    }
    case 'policy': {
      const { timings, balance, prefer } = change.policy;
      const terms = [
        ...drainEntries(change.policy).map((backend) => `drain ${backend}`),
        ...(balance ? [`balance ${balance}`] : []),
        ...(prefer ? [`prefer ${prefer.join(' ') || 'nothing'}`] : []),
        ...Object.entries(timings).map(([key, ms]) => `${key} ${formatDuration(ms)}`),
      ];
      return `the policy is now: ${terms.join(', ') || 'empty, so local settings apply'}`;
    }
    case 'warning':
      return change.message;
  }
}
