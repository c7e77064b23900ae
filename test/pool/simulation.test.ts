/**
 * Random histories against the real pool and sessions, and again through a plain pipe. A failure
 * prints its seed; replay it with SIMULATION_SEED, and look harder with SIMULATION_RUNS.
 */
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { histories, type History } from '../simulation/history.js';
import { Play, type Seen } from '../simulation/play.js';

const nothingSeen = (): Seen => ({
  served: 0,
  cut: 0,
  dead: 0,
  moved: 0,
  rescued: 0,
  wouldHaveSucceeded: 0,
});

it('keeps both promises, probes within bounds, serves when it can, and leaks nothing', () => {
  const numRuns = Number(process.env.SIMULATION_RUNS ?? 150);
  const seed = Number(process.env.SIMULATION_SEED ?? 1);
  const seen = nothingSeen();
  fc.assert(
    fc.property(fc.nat(), histories, (worldSeed, steps) => new Play(worldSeed, seen).run(steps)),
    { numRuns, seed },
  );
  // The histories must reach the cases that the rules are about.
  for (const [name, count] of Object.entries(seen))
    expect(count, name).toBeGreaterThan(numRuns / 5);
}, 3_600_000);

// Each of these comes up about once in some thousands of histories.
it.for<[string, number, History]>([
  [
    'a server that is listed during a short loss of the network',
    322607909,
    [
      [{ do: 'pause', ms: 6471 }, 53758],
      [{ do: 'list', source: 'list', which: [0, 1, 4] }, 21798],
      [{ do: 'fault', condition: 'dropped', which: [0, 1, 2, 3, 4], lastsMs: 1745 }, 1181],
    ],
  ],
  [
    'a server that is listed during a long loss of the network',
    1182547858,
    [
      [{ do: 'fault', condition: 'dropped', which: [0, 1, 2, 3, 4], lastsMs: 86074 }, 30961],
      [{ do: 'list', source: 'fallback', which: [0, 1, 2, 3, 4] }, 151],
      [{ do: 'fault', condition: 'failing webhook', which: [0, 1, 2, 3, 4], lastsMs: 700 }, 38641],
    ],
  ],
  [
    'a server that is listed as all lose etcd',
    16,
    [
      [{ do: 'connect' }, 1372],
      [{ do: 'fault', condition: 'slow', which: [0, 1, 2, 3, 4], lastsMs: 2232 }, 55462],
      [{ do: 'lose address', ms: 2539 }, 5811],
      [{ do: 'list', source: 'list', which: [1, 3, 4] }, 123],
      [{ do: 'fault', condition: 'no etcd', which: [0, 1, 2, 3, 4], lastsMs: 51891 }, 30002],
    ],
  ],
  [
    'a loss of the network while probes cannot be sent',
    1373971052,
    [
      [{ do: 'fail local calls', ms: 6029 }, 479],
      [{ do: 'fault', condition: 'dropped', which: [0, 1, 2, 3, 4], lastsMs: 4237 }, 314],
    ],
  ],
  [
    "an older kubelet's lost connection, after a pause of apilb",
    10,
    [
      [{ do: 'pause', ms: 12503 }, 116],
      [{ do: 'lose', client: 0, how: 'acknowledged' }, 311],
    ],
  ],
  [
    "an older kubelet's lost connection, after all servers lost etcd",
    15,
    [
      [{ do: 'lose probe connection', server: 1 }, 36611],
      [{ do: 'fault', condition: 'no etcd', which: [0, 1, 2, 3, 4], lastsMs: 4033 }, 11751],
      [{ do: 'lose', client: 0, how: 'acknowledged' }, 12736],
    ],
  ],
  [
    'errors on one server, after all were slow for a moment',
    1830280094,
    [
      [{ do: 'lose', client: 1, how: 'acknowledged' }, 23648],
      [{ do: 'fault', condition: 'slow', which: [0, 1, 2, 3, 4], lastsMs: 2757 }, 7705],
      [{ do: 'fault', condition: 'erring', which: [2], lastsMs: 53241 }, 1657],
    ],
  ],
  [
    'one fault of all servers that gives way to another',
    909880546,
    [
      [{ do: 'fault', condition: 'no etcd, unseen', which: [0, 1, 2, 3, 4], lastsMs: 22413 }, 1745],
      [{ do: 'fault', condition: 'stuck', which: [0, 1, 2, 3, 4], lastsMs: 72431 }, 156],
    ],
  ],
  [
    "a short loss of the network, after a witness's last check was slow",
    12,
    [
      [{ do: 'jump clock', days: -340 }, 72],
      [{ do: 'fault', condition: 'dropped', which: [2], lastsMs: 2763 }, 2375],
      [{ do: 'connect' }, 7143],
      [{ do: 'fault', condition: 'dropped', which: [0, 1, 2, 3, 4], lastsMs: 1890 }, 1556],
    ],
  ],
  [
    'a loss of the network that ends before the witnesses are in doubt',
    460246241,
    [
      [{ do: 'fault', condition: 'no etcd', which: [0, 1, 2, 3, 4], lastsMs: 2514 }, 2066],
      [{ do: 'fault', condition: 'dropped', which: [0, 1, 2, 3, 4], lastsMs: 559 }, 9384],
      [{ do: 'fault', condition: 'dropped', which: [0, 1, 2, 3, 4], lastsMs: 3859 }, 53],
    ],
  ],
  [
    'a lost address while a server is recovering',
    1065290524,
    [
      [{ do: 'fault', condition: 'frozen', which: [1, 2], lastsMs: 33258 }, 15475],
      [{ do: 'fault', condition: 'no etcd', which: [0, 1], lastsMs: 88885 }, 240],
      [{ do: 'fault', condition: 'dead', which: [0, 1, 2, 3, 4], lastsMs: 69872 }, 223],
      [{ do: 'lose address', ms: 10344 }, 222],
    ],
  ],
  [
    'a loss of the network while no new connection can be tried',
    1511733415,
    [
      [{ do: 'connect' }, 22002],
      [{ do: 'lose address', ms: 10423 }, 6],
      [{ do: 'pause', ms: 1145 }, 2882],
      [{ do: 'fault', condition: 'dropped', which: [0, 2], lastsMs: 58899 }, 2695],
      [{ do: 'write slowly', client: 1, ms: 13026, againMs: 984 }, 1178],
      [{ do: 'fail local calls', ms: 7616 }, 12],
      [{ do: 'fault', condition: 'erring', which: [2, 4], lastsMs: 4586 }, 33933],
      [{ do: 'fail local calls', ms: 6349 }, 2393],
      [{ do: 'fault', condition: 'dropped', which: [0, 1, 2, 3, 4], lastsMs: 3898 }, 294],
    ],
  ],
  [
    'a check and a read of the Lease that fail here at the same instant',
    1228603702,
    [
      [{ do: 'fail local calls', ms: 9095 }, 739],
      [{ do: 'fault', condition: 'dead', which: [0, 1], lastsMs: 2225 }, 698],
    ],
  ],
  [
    'a ping that gets through just after an outage',
    1187709210,
    [
      [{ do: 'watch', client: 0, everyMs: 100, lastsMs: 4026 }, 28705],
      [{ do: 'fault', condition: 'dropped', which: [0, 1, 2, 3, 4], lastsMs: 78504 }, 2615],
      [{ do: 'fault', condition: 'slowish', which: [0, 1, 2, 3, 4], lastsMs: 3302 }, 1733],
      [{ do: 'fault', condition: 'dropped', which: [0, 1, 2, 3, 4], lastsMs: 25672 }, 30809],
      [{ do: 'fault', condition: 'hung webhook', which: [0, 1, 2, 3, 4], lastsMs: 41129 }, 841],
    ],
  ],
  [
    'a short loss of the way to the only servers that take writes',
    644539699,
    [
      [{ do: 'fault', condition: 'hung webhook', which: [1, 2], lastsMs: 72782 }, 1900],
      [{ do: 'fault', condition: 'dropped', which: [0, 1], lastsMs: 17912 }, 39388],
    ],
  ],
  [
    'errors on all servers but one, which is only just back',
    785639586,
    [
      [{ do: 'fault', condition: 'erring', which: [0, 1, 2, 3, 4], lastsMs: 84320 }, 11838],
      [{ do: 'fault', condition: 'dropped', which: [0], lastsMs: 4449 }, 33672],
    ],
  ],
  [
    "an older kubelet's retry that is sent just before stuck servers recover",
    1035992675,
    [
      [{ do: 'fault', condition: 'erring', which: [0, 1, 2, 3, 4], lastsMs: 691 }, 5892],
      [{ do: 'fault', condition: 'hung webhook', which: [0, 1, 2, 3, 4], lastsMs: 34750 }, 2560],
      [{ do: 'fault', condition: 'frozen', which: [0, 2], lastsMs: 301 }, 2992],
      [{ do: 'fault', condition: 'slow', which: [0, 1, 2, 3, 4], lastsMs: 14982 }, 14638],
      [{ do: 'fault', condition: 'stuck', which: [0, 1, 2, 3, 4], lastsMs: 20484 }, 37886],
    ],
  ],
  [
    "an older kubelet's retry that meets a second fault of all servers",
    1812579330,
    [
      [{ do: 'pause', ms: 4204 }, 28617],
      [{ do: 'fault', condition: 'hung webhook', which: [0, 1, 2, 3, 4], lastsMs: 25220 }, 30664],
      [{ do: 'fault', condition: 'no etcd, unseen', which: [0, 1, 2, 3, 4], lastsMs: 2129 }, 37870],
    ],
  ],
  [
    'a short freeze of all servers, after one of two',
    1852739025,
    [
      [{ do: 'lose', client: 1, how: 'dropped' }, 37951],
      [{ do: 'fault', condition: 'frozen', which: [0, 1], lastsMs: 2590 }, 14199],
      [{ do: 'fault', condition: 'frozen', which: [0, 1, 2, 3, 4], lastsMs: 2279 }, 2976],
    ],
  ],
  [
    'a webhook that fails on all servers, and then hangs on one',
    11,
    [
      [{ do: 'fault', condition: 'dead', which: [0, 2, 4], lastsMs: 77620 }, 65776],
      [{ do: 'fault', condition: 'erring', which: [2], lastsMs: 25727 }, 970],
      [{ do: 'lose', client: 0, how: 'acknowledged' }, 87],
    ],
  ],
  [
    'a restart onto a server that refuses this node, after a jump of the clock',
    246509387,
    [
      [{ do: 'fault', condition: 'unauthorized', which: [1, 2], lastsMs: 82509 }, 19516],
      [{ do: 'restart' }, 687],
      [{ do: 'jump clock', days: -26 }, 1488],
      [{ do: 'restart' }, 15084],
    ],
  ],
  [
    'a long failure of all writes that ends on one server',
    1054404190,
    [
      [
        { do: 'fault', condition: 'failing webhook', which: [0, 1, 2, 3, 4], lastsMs: 72910 },
        15580,
      ],
      [{ do: 'fault', condition: 'erring', which: [1], lastsMs: 1057 }, 227],
    ],
  ],
  [
    'a lost probe connection that cannot be replaced',
    913924867,
    [
      [{ do: 'lose address', ms: 4254 }, 18992],
      [{ do: 'fault', condition: 'frozen', which: [0, 1, 2, 3, 4], lastsMs: 12985 }, 34685],
      [{ do: 'fault', condition: 'dropped', which: [0, 1, 2, 3, 4], lastsMs: 3465 }, 26606],
      [{ do: 'fail local calls', ms: 4653 }, 87],
      [{ do: 'lose probe connection', server: 2 }, 6804],
      [{ do: 'fail local calls', ms: 5164 }, 678],
    ],
  ],
  [
    'a loss of the network while apilb is paused',
    912498903,
    [
      [{ do: 'fault', condition: 'dropped', which: [0, 1, 2, 3, 4], lastsMs: 4227 }, 279],
      [{ do: 'pause', ms: 3962 }, 17348],
    ],
  ],
  [
    'a loss of three servers, just after their checks were held up',
    1131663289,
    [
      [{ do: 'fault', condition: 'dropped', which: [0, 1, 2, 3, 4], lastsMs: 2773 }, 4542],
      [{ do: 'list', source: 'other', which: [1, 2, 4] }, 227],
      [{ do: 'fault', condition: 'dropped', which: [0, 1, 2], lastsMs: 42085 }, 131],
      [{ do: 'connect' }, 2539],
    ],
  ],
])('keeps both promises through %s', ([, seed, steps]) => {
  expect(() => new Play(seed, nothingSeen()).run(steps)).not.toThrow();
});
