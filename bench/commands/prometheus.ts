/** A real Prometheus whose storage holds one node's series many times over. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { nodeQueries } from '../../src/fleet/node-view.js';
import { launch, program, run, type LabProcess } from '../../test/lab/processes.js';
import { eventually } from '../../test/support/eventually.js';
import { freePort } from '../../test/support/ports.js';

// A scrape counts for two minutes, so those that lie ahead keep the fleet current during a run.
const SCRAPES_SECONDS = [-600, 0, 90, 180, 270];

export async function startPrometheus(
  directory: string,
  metrics: string,
  nodes: number,
): Promise<{ url: string; process: LabProcess }> {
  const queried = `${Object.values(nodeQueries('', 'wait')).join()} apilb_backend_member{`;
  const series = [...`${metrics}\nup 1`.matchAll(/^(\w+)(?:\{(.*)\})? (\S+)$/gm)].filter(
    ([, name]) => queried.includes(`${name}{`),
  );
  const now = Math.floor(Date.now() / 1000);
  const lines = series.flatMap(([, name, labels, value]) =>
    Array.from({ length: nodes }, (_, node) => {
      const target = `job="apilb",instance="10.0.${node >> 8}.${node & 255}:9446"`;
      const spelled = `${name}{${labels ? `${labels},` : ''}${target}} ${value}`;
      return SCRAPES_SECONDS.map((seconds) => `${spelled} ${now + seconds}\n`).join('');
    }),
  );
  const [past, config, data] = ['past.txt', 'prometheus.yaml', 'data'].map((name) =>
    join(directory, name),
  );
  writeFileSync(past, `${lines.join('')}# EOF\n`);
  writeFileSync(config, '{}');
  await run([program('promtool'), 'tsdb', 'create-blocks-from', 'openmetrics', past, data]);

  const address = `127.0.0.1:${await freePort()}`;
  const prometheus = launch([
    program('prometheus'),
    ...[`--config.file=${config}`, `--storage.tsdb.path=${data}`],
    `--web.listen-address=${address}`,
  ]);
  await eventually(async () => (await fetch(`http://${address}/-/ready`)).ok);
  return { url: `http://${address}`, process: prometheus };
}
