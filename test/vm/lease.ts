/** The guest's Lease, and the gaps between its renewals. */
export const LEASE = '/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/guest';

interface Renewals<Renewal> {
  first: Renewal;
  next: (last: Renewal) => Promise<Renewal>;
  timeOf: (renewal: Renewal) => number;
}

/** Does something, and measures the longest gap during it and for two renewals after it. */
export async function longestGap<Renewal>(
  action: () => Promise<unknown>,
  { first, next, timeOf }: Renewals<Renewal>,
): Promise<{ gapMs: number; figure: string }> {
  let last = first;
  let gapMs = 0;
  let acting = true;
  const watch = async () => {
    // Two, because the first to be seen after the action may have been sent before it.
    for (let after = 0; after < 2; after += acting ? 0 : 1) {
      const renewal = await next(last);
      gapMs = Math.max(gapMs, timeOf(renewal) - timeOf(last));
      last = renewal;
    }
  };
  await Promise.all([action().finally(() => (acting = false)), watch()]);
  return { gapMs, figure: `renewals at most ${(gapMs / 1000).toFixed(1)} s apart` };
}
