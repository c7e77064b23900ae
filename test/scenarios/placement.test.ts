import { describe, expect } from 'vitest';
import { eventually } from '../support/eventually.js';
import { RELAYS } from '../support/relays.js';
import { addressesOf, it } from '../support/rig.js';

describe.concurrent.each(RELAYS)('the built program on the %s relay', (relay) => {
  it('keeps to the preferred network, leaves it when it fails, and comes back', async ({ rig }) => {
    const near = await rig.apiServer({ host: '127.0.0.2' });
    const servers = [near, ...(await rig.apiServers(2))];
    const lb = await rig.program([
      ...['--backend', addressesOf(servers).join(), '--relay', relay],
      ...['--prefer', '127.0.0.2/32', '--return-after', '200ms'],
    ]);
    const clients = async () =>
      (await lb.status()).backends.find(({ address }) => address === near.address)!.clients;
    await eventually(async () =>
      (await lb.status()).backends.every(({ health }) => health === 'ready'),
    );
    const kubelets = await Promise.all([1, 2, 3].map(() => rig.kubelet(lb)));
    expect(await clients()).toBe(3);

    near.crash();
    await eventually(async () => (await clients()) === 0);
    await Promise.all(kubelets.map((kubelet) => kubelet.nextAnswer()));
    await near.restart();
    await eventually(async () => (await clients()) === 3, 40_000);
    const moves = lb.logs.filter(({ type }) => type === 'move');
    const move = {
      reason: 'return',
      to: near.address,
      client: expect.stringMatching(/^127\.0\.0\.1:\d+$/),
    };
    expect(moves).toMatchObject([move, move, move]);
    expect((await lb.status()).lastEnding).toMatchObject({ kind: 'move', ...move });
  });
});
