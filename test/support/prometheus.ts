import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { launch } from '../lab/processes.js';
import { eventually } from './eventually.js';
import { freePort } from './ports.js';

const RULES = fileURLToPath(new URL('../../deploy/prometheus-alerts.yaml', import.meta.url));

export interface TargetGroup {
  targets: string[];
  labels?: Record<string, string>;
}

export function scrapeTargets(directory: string, groups: TargetGroup[]) {
  const count = groups.flatMap(({ targets }) => targets).length;
  return startPrometheus(directory, { job_name: 'apilb', static_configs: groups }, count);
}

/** A real Prometheus with apilb's rules and one job. It resolves once every target has been tried. */
export async function startPrometheus(directory: string, job: object, targetCount: number) {
  const address = `127.0.0.1:${await freePort()}`;
  const url = `http://${address}`;
  const config = {
    global: { scrape_interval: '1s', evaluation_interval: '1s' },
    rule_files: [RULES],
    scrape_configs: [job],
  };
  writeFileSync(join(directory, 'prometheus.yaml'), JSON.stringify(config));
  const prometheus = launch([
    'prometheus',
    `--config.file=${directory}/prometheus.yaml`,
    `--storage.tsdb.path=${directory}/data`,
    `--web.listen-address=${address}`,
  ]);
  async function query(
    query: string,
  ): Promise<{ metric: Record<string, string>; value: [number, string] }[]> {
    const answer = await fetch(`${url}/api/v1/query?${new URLSearchParams({ query })}`);
    const text = await answer.text();
    if (answer.status !== 200) throw new Error(`${query}: ${text}`);
    return JSON.parse(text).data.result;
  }
  const close = async () => void (await prometheus.stop());
  try {
    await eventually(async () => (await query('up')).length >= targetCount);
  } catch (error) {
    await close();
    throw error;
  }
  return { url, query, close };
}
