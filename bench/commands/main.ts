/** Times each command as packaged, at the usual size and at ten times that. See docs/performance.md. */
import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { availableParallelism, cpus, tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { launch, program, run } from '../../test/lab/processes.js';
import { writePackaged } from '../packaged.js';
import { markdownTable, writeSection } from '../page.js';
import { startNode, type BenchNode, type Size } from './node.js';
import { startPrometheus } from './prometheus.js';

const USUAL: Size = { servers: 3, clients: 10, events: 250, nodes: 500 };
const TENFOLD: Size = { servers: 30, clients: 100, events: 2500, nodes: 5000 };
const RUNS = 15;
const LIMIT_MS = 30_000;
const KUBECTL = ['kubectl', 'get', '--raw', '/version'];

const { values } = parseArgs({
  options: { only: { type: 'string' }, docs: { type: 'boolean', default: false } },
});
if (values.docs && values.only) throw new Error('--docs needs every row; leave out --only');
const isWanted = (row: string): boolean =>
  values.only?.split(',').some((word) => row.includes(word)) ?? true;

type Step = () => Promise<unknown>;

/** The first run fills caches, and does not count. */
async function medianMs(step: Step): Promise<number> {
  await step();
  const times: number[] = [];
  while (times.length < RUNS) {
    const began = performance.now();
    await step();
    times.push(performance.now() - began);
  }
  return times.sort((a, b) => a - b)[RUNS >> 1];
}

/** Runs a program that does not end by itself until it has printed this. */
async function until(command: string[], pattern: RegExp): Promise<void> {
  const running = launch(command);
  await new Promise<void>((printed, failed) => {
    setTimeout(() => failed(new Error(`${command.join(' ')} hangs`)), LIMIT_MS).unref();
    running.child.stdout?.on('data', () => pattern.test(running.stdout) && printed());
    void running.exited.then(() => failed(new Error(`${command.join(' ')}: ${running.stderr}`)));
  });
  await running.stop();
}

function stepsOn(apilb: string, { env, kubeconfig, servers }: BenchNode): Record<string, Step> {
  const command = (words: string): string[] => [...env, apilb, ...words.split(' ')];
  const finishing = (words: string) => () => run(command(words));
  const alone = [...env, 'APILB_CONFIG=', apilb];
  const settings = { listen: '127.0.0.1:0', admin: 'off', kubeconfig, discover: 'endpoints' };
  const flags = Object.entries(settings).map(([name, value]) => `--${name}=${value}`);
  const library = `const { startBalancer } = await import(${JSON.stringify(resolve('dist/index.js'))});
    await startBalancer(${JSON.stringify(settings)});
    console.log('started');`;
  return {
    'Node alone': () => run([process.execPath, '--eval', '']),
    '`--help`': finishing('--help'),
    '`completion bash`': finishing('completion bash'),
    '`run`, until it listens': () => until([...alone, 'run', ...flags], /listening/),
    "the library's start, from npm": () =>
      until([process.execPath, '--input-type=module', '--eval', library], /started/),
    '`status`': finishing('status'),
    '`status --connections`': finishing('status --connections'),
    '`watch`, until its first lines': () => until(command('watch'), /changes follow/),
    '`history`': finishing('history'),
    '`check`': finishing('check'),
    '`report`': finishing('report --output -'),
    '`drain`, then `undrain`': async () => {
      for (const name of ['drain', 'undrain']) await run(command(`${name} ${servers[1]}`));
    },
    '`kubectl` alone': () => run([...env, ...KUBECTL]),
    '`exec -- kubectl`': () => run([...alone, 'exec', '--', ...KUBECTL]),
  };
}

async function measure(apilb: string, home: string, size: Size): Promise<Map<string, number>> {
  const times = new Map<string, number>();
  const time = async (row: string, step: Step): Promise<void> => {
    times.set(row, await medianMs(step));
    console.error(`${size.servers} servers, ${row}: ${times.get(row)?.toFixed(0)} ms`);
  };
  const inDirectory = (name: string): string => mkdtempSync(join(home, name));
  const node = await startNode(apilb, inDirectory('node'), size);
  try {
    for (const [row, step] of Object.entries(stepsOn(apilb, node)))
      if (isWanted(row)) await time(row, step);
    if (!isWanted('`fleet`')) return times;
    // A fleet grows by its nodes, and keeps the usual number of servers.
    const usual = await startNode(apilb, inDirectory('usual'), USUAL);
    const metrics = await (await fetch(`http://${usual.admin}/metrics`)).text();
    await usual.stop();
    const prometheus = await startPrometheus(inDirectory('prometheus'), metrics, size.nodes);
    await time('`fleet`', async () => {
      const said = await run([apilb, 'fleet', '--prometheus', prometheus.url]);
      if (!said.startsWith(`${size.nodes} of ${size.nodes} nodes`)) throw new Error(said);
    }).finally(() => prometheus.process.stop());
    return times;
  } finally {
    await node.stop();
  }
}

program('kubectl');
const home = mkdtempSync(join(tmpdir(), 'apilb-'));
try {
  const apilb = join(home, 'image/apilb');
  mkdirSync(join(home, 'image'));
  writePackaged(apilb);
  const usual = await measure(apilb, home, USUAL);
  const tenfold = await measure(apilb, home, TENFOLD);
  const rows = [...usual].map(([row, ms]) => [
    row,
    ms.toFixed(0),
    `${tenfold.get(row)?.toFixed(0)}`,
  ]);
  const table = markdownTable(['median, ms', 'usual', 'ten times that'], rows);
  const machine = `Measured on ${cpus()[0].model}, ${availableParallelism()} cores, with Node ${process.versions.node}.`;
  console.log(table);
  if (values.docs) writeSection('docs/performance.md', 'commands', `${table}\n\n${machine}`);
} finally {
  rmSync(home, { recursive: true, force: true });
}
