import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { dnsSource, type DnsOptions } from '../../src/discovery/dns.js';
import { refreshMs } from '../../src/discovery/names/follow.js';
import { eventually } from '../support/eventually.js';
import { lacksPrograms } from '../support/programs.js';
import { scratchDirectory } from '../support/scratch.js';
import { runSource } from '../support/source-run.js';
import { startDnsmasq } from './dnsmasq.js';

const RECORDS = '192.0.2.1 cp.test\n192.0.2.2 cp.test\n2001:db8::1 cp.test\n192.0.2.9 other.test\n';

function sourceOn(server: { address: string }, names: string[], more: Partial<DnsOptions> = {}) {
  const files = { hostsPath: '/dev/null', resolvConfPath: '/dev/null' };
  const servers = [server.address];
  return dnsSource({ names, apiserverPort: 6443, family: 'any', servers, ...files, ...more });
}

const STRANGER = '192.0.2.66:6443';

const inCondition = (condition, source) => ({
  ...source,
  run: (context) => source.run({ ...context, conditionOf: () => condition }),
});

describe.skipIf(lacksPrograms('dnsmasq'))('the dns source, against dnsmasq', () => {
  it.each([
    ['any', ['192.0.2.1:6443', '192.0.2.2:6443', '[2001:db8::1]:6443']],
    ['ipv4', ['192.0.2.1:6443', '192.0.2.2:6443']],
    ['ipv6', ['[2001:db8::1]:6443']],
  ] as const)('lists the records of family %s', async (family, addresses) => {
    const run = runSource(sourceOn(await startDnsmasq(RECORDS), ['CP.test'], { family }));
    await eventually(() => expect(run.addresses()).toEqual(addresses));
    expect(run.published[0]?.[0]?.name).toBe('cp.test');
  });

  it('takes hosts and ports from SRV records, though one target has no address', async () => {
    const targets = ['cp.test,7443', 'other.test,8443', 'gone.test,9443'];
    const flags = targets.map((target) => `--srv-host=_api._tcp.test,${target}`);
    const server = await startDnsmasq(RECORDS, flags);
    const run = runSource(sourceOn(server, ['_api._tcp.test'], { family: 'ipv4' }));
    await eventually(() =>
      expect(run.addresses()).toEqual(['192.0.2.1:7443', '192.0.2.2:7443', '192.0.2.9:8443']),
    );
    expect(run.errors.at(-1)).toMatch(/gone\.test: there is no such name/);
  });

  it('follows a changed record, and keeps the last answer when DNS fails', async () => {
    const server = await startDnsmasq(RECORDS, ['--local-ttl=1']);
    const run = runSource(sourceOn(server, ['other.test:443']));
    await eventually(() => expect(run.addresses()).toEqual(['192.0.2.9:443']));
    server.setRecords('192.0.2.10 other.test\n');
    await eventually(() => expect(run.addresses()).toEqual(['192.0.2.10:443']));
    await server.stop();
    await eventually(() => expect(run.errors.at(-1)).toMatch(/cannot resolve other\.test/));
    expect(run.addresses()).toEqual(['192.0.2.10:443']);
  });

  it('asks again when each name’s own TTL has run out, and no sooner', async () => {
    const flags = ['--host-record=long.test,192.0.2.3,60', '--host-record=short.test,192.0.2.4,1'];
    const server = await startDnsmasq('', flags);
    runSource(sourceOn(server, ['long.test', 'short.test']));
    await eventually(() => server.queries('short.test') >= 2);
    await delay(300);
    expect(server.queries('long.test')).toBe(1);
  });

  it('keeps what a name and an SRV name gave before a restart while they fail', async () => {
    const saved = [
      { address: '192.0.2.7:6443', name: 'gone.test' },
      { address: '192.0.2.8:7443', name: 'target.test' },
      { address: '192.0.2.99:6443', name: 'other.test' },
    ];
    const names = ['gone.test', '_gone._tcp.test', 'other.test'];
    const run = runSource(sourceOn(await startDnsmasq(RECORDS), names), { saved });
    await eventually(() =>
      expect(run.addresses()).toEqual(['192.0.2.7:6443', '192.0.2.8:7443', '192.0.2.9:6443']),
    );
    expect(run.errors).not.toEqual([]);
  });

  it('publishes nothing for a name that does not exist yet, and then picks it up', async () => {
    const server = await startDnsmasq('');
    const run = runSource(sourceOn(server, ['cp.test']));
    await eventually(() => expect(run.errors.at(-1)).toMatch(/no such name/));
    expect(run.published).toEqual([]);
    server.setRecords('192.0.2.1 cp.test\n');
    await eventually(() => expect(run.addresses()).toEqual(['192.0.2.1:6443']));
  });

  it('completes a short name from the search domains', async () => {
    const resolvConfPath = join(scratchDirectory(), 'resolv.conf');
    writeFileSync(resolvConfPath, 'search old.test\nsearch nowhere.test test # the last counts\n');
    const run = runSource(sourceOn(await startDnsmasq(RECORDS), ['other'], { resolvConfPath }));
    await eventually(() => expect(run.addresses()).toEqual(['192.0.2.9:6443']));
  });

  it.each([
    ['a relative SRV name', '_api._tcp', 'search test', ['192.0.2.9:7443']],
    ['a name with few dots last', 'other.test', 'search wild.test', ['192.0.2.9:6443']],
    ['it first under ndots:5', 'other.test', 'search wild.test\noptions ndots:5', [STRANGER]],
    ['no SRV target', '_api._tcp.test', 'search wild.test', ['192.0.2.9:7443']],
  ])('searches for %s', async (_what, name, resolvConf, addresses) => {
    const resolvConfPath = join(scratchDirectory(), 'resolv.conf');
    writeFileSync(resolvConfPath, resolvConf);
    const server = await startDnsmasq(RECORDS, [
      '--address=/wild.test/192.0.2.66',
      ...['other', 'gone'].map((host) => `--srv-host=_api._tcp.test,${host}.test,7443`),
      '--local=/_tcp/',
    ]);
    const run = runSource(sourceOn(server, [name], { resolvConfPath, family: 'ipv4' }));
    await eventually(() => expect(run.addresses()).toEqual(addresses));
  });

  it('asks before the TTL has run out when what it lists is down', async () => {
    const server = await startDnsmasq(RECORDS, ['--local-ttl=300']);
    const run = runSource(inCondition('down', sourceOn(server, ['other.test'])));
    await eventually(() => run.published.length > 0);
    server.setRecords('192.0.2.10 other.test\n');
    await eventually(() => expect(run.addresses()).toEqual(['192.0.2.10:6443']));
  });

  it('does not drop a server that carries clients on one answer', async () => {
    const server = await startDnsmasq('192.0.2.1 cp.test\n');
    const saved = ['192.0.2.1:6443', '192.0.2.2:6443'].map((address) => ({
      address,
      name: 'cp.test',
    }));
    const source = sourceOn(server, ['cp.test'], { family: 'ipv4' });
    const run = runSource(inCondition('serving', source), { saved });
    await eventually(() => server.queries('cp.test') === 1);
    server.setRecords(RECORDS);
    await eventually(() => server.queries('cp.test') === 3);
    expect(new Set(run.published.map(({ length }) => length))).toEqual(new Set([2]));
    server.setRecords('192.0.2.1 cp.test\n');
    await eventually(() => expect(run.addresses()).toEqual(['192.0.2.1:6443']));
  });

  it('refuses a name with more records than any control plane has', async () => {
    const records = Array.from({ length: 65 }, (_, i) => `192.0.2.${i + 1} cp.test\n`).join('');
    const run = runSource(sourceOn(await startDnsmasq(records), ['cp.test']));
    await eventually(() => expect(run.errors.at(-1)).toMatch(/over 64 records/));
  });
});

it.each([
  [0, 2000],
  [30_000, 30_000],
  [86_400_000, 300_000],
])('a TTL of %i ms is followed as %i ms, or up to a tenth more', (ttlMs, followed) => {
  const ms = refreshMs({ members: [], ttlMs });
  expect(ms).toBeGreaterThanOrEqual(followed);
  expect(ms).toBeLessThanOrEqual(followed * 1.1);
});
