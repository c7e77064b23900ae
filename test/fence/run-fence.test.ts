/** The fence's loop, with no privilege and no Service. fence.test.ts has what it does to pods. */
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { runFence } from '../../src/fence/fence.js';
import { parseAddress } from '../../src/values/address.js';
import { SILENT_LOG } from '../../src/values/log.js';
import { eventually } from '../support/eventually.js';
import { serve } from '../support/http-server.js';
import { freePort } from '../support/ports.js';
import { it } from '../support/rig.js';
import { scratchDirectory } from '../support/scratch.js';

it('the fence reports what it lacks until that is mended, and withdraws its report as it stops', async ({
  rig,
}) => {
  let status: object = { what: 'another program' };
  const admin = await serve(rig, (_, response) => response.end(JSON.stringify(status)));
  const namespaces = scratchDirectory();
  const reportFile = join(scratchDirectory(), 'fence.json');
  const problems = () => JSON.parse(readFileSync(reportFile, 'utf8')).problems.join('\n');
  const service = { host: '127.0.0.1', port: await freePort() };
  const stopped = new AbortController();
  onTestFinished(() => stopped.abort());
  const running = runFence(
    { service, admin: parseAddress(admin, 0), reportFile, namespaces, log: SILENT_LOG },
    stopped.signal,
  );

  await eventually(() => expect(problems()).toContain("the answer is not apilb's status"));
  status = { backends: [], pods: false };
  await eventually(() => expect(problems()).toContain('run it with --pods'));
  status = { backends: [], pods: true };
  await eventually(() => expect(problems()).not.toMatch(/status|--pods/));

  stopped.abort();
  await running;
  expect(existsSync(reportFile)).toBe(false);
});
