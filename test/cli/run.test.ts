import { setImmediate } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { startApilb } from '../support/apilb-process.js';

async function start(...flags: string[]) {
  const apilb = await startApilb(['--backend', '127.0.0.1:1', '--health', 'none', ...flags]);
  onTestFinished(async () => void (await apilb.stop('SIGKILL')));
  return apilb;
}

test.each(['SIGHUP', 'SIGTERM'] as const)('%s during the exit leaves status 0', async (signal) => {
  const { child, logs, stop } = await start();
  const stopped = stop();
  while (child.kill(signal)) await setImmediate();
  expect(await stopped).toBe(0);
  const afterStop = logs.slice(logs.findIndex(({ msg }) => msg === 'stopping'));
  expect(afterStop.filter(({ level }) => level === 'error')).toEqual([]);
});

test('a log line is the level, the time, the fields and the message', async () => {
  const { logs, stop } = await start();
  await stop();
  expect(JSON.stringify(logs.find(({ msg }) => msg === 'stopping'))).toMatch(
    /^{"level":"info","time":"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{3}Z","signal":"SIGTERM","msg":"stopping"}$/,
  );
});
