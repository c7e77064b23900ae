/** Faults that leave /readyz at 200. */
import { LeaseClient } from '../../../test/lab/index.js';
import { portOf } from '../connections.js';
import { atBothPaces, measure, settle, simpleFault, stay, wait, type Fault } from '../measure.js';

export const SLOW_REQUEST_MS = 6000;
const FAR_ETCD_MS = 1500; // a round trip that its check, with 2 s, still passes
const STUCK_LIMIT_MS = 15_000;
const SLOW_LIMIT_MS = 30_000;
const EVENT_GAP_LIMIT_MS = 2000; // they come five times a second

export const connectionDropped = simpleFault(
  atBothPaces('connection-dropped'),
  wait,
  STUCK_LIMIT_MS,
  ({ victim }, rigs) => victim.dropConnections(rigs.map(({ upstream }) => portOf(upstream))),
);

export const connectionLost: Fault = {
  async run(trial) {
    const [box] = await trial.addMiddleboxes();
    const rigs = await trial.startRigs(atBothPaces('connection-lost'));
    await settle(trial);
    return measure(rigs, wait, STUCK_LIMIT_MS, () => {
      for (const { upstream } of rigs) box?.lose(upstream);
    });
  },
};

export const etcdUnnoticed: Fault = {
  async run(trial) {
    const { lab, victim } = trial;
    const startDirect = async (address = '', watched?: string): Promise<LeaseClient> => {
      const proxy = await lab.kubectlProxy(address);
      trial.defer(() => proxy.stop());
      const client = await LeaseClient.start(proxy, undefined, { watched });
      trial.defer(() => client.stop());
      return client;
    };
    const ticker = await startDirect(lab.addresses.find((address) => address !== victim.address));
    const witness = await startDirect(victim.address, ticker.name);
    const rigs = await trial.startRigs(atBothPaces('etcd-unnoticed'), ticker.name);
    await settle(trial);
    const samples = await measure(rigs, wait, STUCK_LIMIT_MS, () => victim.loseEtcdUnnoticed());
    const eventsArrive = performance.now() - witness.lastEventAt < EVENT_GAP_LIMIT_MS;
    if (!eventsArrive) throw new Error("the victim's watches stopped");
    if ((await victim.get('/readyz')).status !== 200) throw new Error('/readyz saw the fault');
    return samples;
  },
};

export const etcdFar = simpleFault(atBothPaces('etcd-far'), stay, SLOW_LIMIT_MS, ({ victim }) =>
  victim.delayEtcd(FAR_ETCD_MS),
);

export const slow: Fault = {
  ...simpleFault(atBothPaces('slow'), stay, SLOW_LIMIT_MS, ({ site, victim }) =>
    site.delayer.delay(victim, SLOW_REQUEST_MS),
  ),
  serverFlags: ({ delayer }) => delayer.flags,
};
