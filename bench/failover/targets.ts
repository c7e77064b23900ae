/** What apilb aims for. A target is met only if the worst run meets it. */
import { APILBS, BALANCERS, isApilb, type BalancerName } from './balancers.js';
import {
  coresOf,
  formatTime,
  samplesOf,
  timesOf,
  type Case,
  type Results,
  type RowName,
  type Sample,
} from './results.js';
import { CUT_ROWS } from './tables.js';

interface Aim {
  text: string;
  met(own: Sample[], peers: Sample[][]): boolean;
}

interface Verdict {
  text: string;
  met: boolean;
}

const WITH_CREDENTIALS = ['apilb-node', 'apilb-native'] as const;

function under(limitMs: number): Aim {
  return {
    text: `under ${limitMs / 1000} s`,
    met: (own) => own.every(({ ms, over }) => !over && ms < limitMs),
  };
}

const FIRST: Aim = {
  text: "shorter than each peer's median and worst",
  met: (own, peers) =>
    peers.every((peer) =>
      (timesOf(peer) ?? []).every(({ ms }, index) => (timesOf(own)?.[index]?.ms ?? ms) < ms),
    ),
};
const WARNS_ONCE: Aim = {
  text: 'one warning',
  met: (own) => own.every(({ warnings }) => warnings.length === 1),
};
const NO_FAILURE: Aim = {
  text: 'no failed request',
  met: (own) => own.every(({ failures, over }) => failures.length === 0 && !over),
};
const NO_CUT: Aim = { text: 'no cut', met: (own) => own.every(({ cut }) => !cut) };

const paces = (...cases: Case[]): RowName[] =>
  cases.flatMap((name) => [name, `${name}-kubelet` as const]);

const TARGETS: [rows: RowName[], aim: Aim, balancers?: readonly BalancerName[]][] = [
  [['kill'], under(500)],
  [['freeze', 'drop', 'freeze-home', 'freeze-prefer', 'anonymous-off'], under(2500)],
  [['freeze', 'drop'], FIRST],
  [['anonymous-off'], WARNS_ONCE],
  [paces('etcd'), under(6000), ['apilb']],
  [paces('etcd'), under(3000), WITH_CREDENTIALS],
  [['etcd'], FIRST, WITH_CREDENTIALS],
  [['handshake', 'crowd'], under(1000)],
  [['freeze-probes-lost'], under(4000)],
  [['freeze-stutter'], under(10_000)],
  [paces('connection-dropped'), under(5000)],
  [paces('connection-lost'), under(15_000)],
  [paces('etcd-unnoticed'), under(15_000), WITH_CREDENTIALS],
  [paces('slow', 'etcd-far'), under(30_000)],
  [['certificate'], under(20_000)],
  [['restart', 'restart-delay'], NO_FAILURE],
  [paces('crowd', ...CUT_ROWS.map(({ name }) => name)), NO_CUT],
];

function faultVerdicts(results: Results): Verdict[] {
  return TARGETS.flatMap(([rows, aim, balancers = APILBS]) =>
    rows.flatMap((row) => {
      const peers = BALANCERS.filter((name) => !isApilb(name)).map((name) =>
        samplesOf(results, row, name),
      );
      return balancers.flatMap((balancer) => {
        const own = samplesOf(results, row, balancer);
        const [, worst] = timesOf(own) ?? [];
        if (!worst) return [];
        const text = `${row}, ${balancer}: ${aim.text} (worst time ${formatTime(worst)})`;
        return { text, met: aim.met(own, peers) };
      });
    }),
  );
}

function costVerdicts({ probeCosts }: Results): Verdict[] {
  const stock = probeCosts.find(({ balancer }) => balancer === 'haproxy');
  return probeCosts
    .filter(({ balancer }) => isApilb(balancer))
    .flatMap((cost) => {
      const { balancer, abortedHandshakes, otherRequests = 0, homeShare } = cost;
      const verdicts = [
        { text: `${balancer}: no aborted handshake`, met: abortedHandshakes === 0 },
        { text: `${balancer}: only /readyz in a quiet cluster`, met: otherRequests === 0 },
      ];
      if (!stock || homeShare === undefined) return verdicts;
      const share = (coresOf(cost) * homeShare) / coresOf(stock);
      const text = `${balancer} at home: a third of Kubespray's checks (${share.toFixed(2)})`;
      return [...verdicts, { text, met: share <= 1 / 3 }];
    });
}

export function formatTargets(results: Results): string {
  const verdicts = [...faultVerdicts(results), ...costVerdicts(results)];
  const missed = verdicts.filter(({ met }) => !met);
  return [
    `${verdicts.length - missed.length} of ${verdicts.length} targets met`,
    ...missed.map(({ text }) => `missed: ${text}`),
  ].join('\n');
}
