import type { Backend } from '../backend.js';
import type { Policy } from '../types.js';

export const NO_POLICY: Policy = { drain: [], timings: {} };

/** Why the policy may not apply to these backends, if it may not. */
export function objectionTo(policy: Policy, backends: readonly Backend[]): string | null {
  const members = backends.filter(({ listing }) => listing === 'member');
  const drained = members.filter(({ address }) => policy.drain.includes(address));
  if (2 * drained.length <= members.length) return null;
  return `the policy drains ${drained.length} of ${members.length} servers, and is ignored; drain at most half`;
}

export function isSamePolicy(a: Policy, b: Policy): boolean {
  const spell = ({ drain, timings }: Policy): string =>
    JSON.stringify([drain.toSorted(), Object.entries(timings).sort()]);
  return spell(a) === spell(b);
}
