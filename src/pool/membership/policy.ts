/** Which policy applies: the one that was last published, unless it would drain too many. */
import type { Backend } from '../backend.js';
import type { Policy } from '../types.js';

export const NO_POLICY: Policy = { drain: [], timings: {} };

export function drains(policy: Policy, { address, name }: Backend): boolean {
  return policy.drain.includes(address) || !!policy.drainNames?.includes(name?.toLowerCase() ?? '');
}

/** What it says to drain that is no backend, such as a mistyped address. */
export function unmatchedDrains(
  policy: Policy,
  backends: readonly Pick<Backend, 'address' | 'name'>[],
): string[] {
  const known = backends.flatMap(({ address, name }) => [address, name?.toLowerCase()]);
  return [...policy.drain, ...(policy.drainNames ?? [])].filter((entry) => !known.includes(entry));
}

/** Why the policy may not apply to these backends, if it may not. */
export function objectionTo(policy: Policy, backends: readonly Backend[]): string | null {
  const members = backends.filter(({ listing }) => listing === 'member');
  const drained = members.filter((member) => drains(policy, member));
  if (2 * drained.length <= members.length) return null;
  return `the policy drains ${drained.length} of ${members.length} servers, and is ignored; drain at most half`;
}

/** Whether they say the same, whatever their revisions. */
export function isSamePolicy(a: Policy, b: Policy): boolean {
  const spell = ({ drain, drainNames = [], timings, balance, prefer }: Policy): string =>
    JSON.stringify([
      [...drain, ...drainNames].sort(),
      Object.entries(timings).sort(),
      balance,
      prefer,
    ]);
  return spell(a) === spell(b);
}
