import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import {
  endpointsMembers,
  nodeMembers,
  sliceMembers,
} from '../../../src/discovery/kubernetes/members.js';
import { formatAddress, parseAddress } from '../../../src/values/address.js';

const options = { apiserverPort: 6443, nodeAddress: 'internal', family: 'any' } as const;
const addressesOf = (members: { address: string }[]) => members.map(({ address }) => address);

describe('the API servers in an object', () => {
  it('are a slice’s ready endpoints, on its https port', () => {
    const slice = {
      ports: [
        { name: 'other', port: 1 },
        { name: 'https', port: 8443 },
      ],
      endpoints: [
        { addresses: ['192.0.2.1'], conditions: { ready: true } },
        { addresses: ['2001:DB8::2'] },
        { addresses: ['192.0.2.3'], conditions: { ready: false } },
        { addresses: ['192.0.2.4'], conditions: { terminating: true } },
        { addresses: ['api.test'] },
      ],
    };
    expect(addressesOf(sliceMembers(slice, options))).toEqual([
      '192.0.2.1:8443',
      '[2001:db8::2]:8443',
    ]);
    expect(sliceMembers({ endpoints: null, ports: null }, options)).toEqual([]);
  });

  it('have the zone of their endpoint, where it has one', () => {
    const endpoints = [{ addresses: ['192.0.2.1'], zone: 'east' }, { addresses: ['192.0.2.2'] }];
    const zones = sliceMembers({ endpoints }, options).map(({ zone }) => zone);
    expect(zones).toEqual(['east', undefined]);
  });

  it('are the ready addresses of each subset of the Endpoints', () => {
    const subsets = [
      { addresses: [{ ip: '192.0.2.1' }], notReadyAddresses: [{ ip: '192.0.2.2' }] },
      { addresses: [{ ip: '192.0.2.3' }], ports: [{ port: 443 }] },
    ];
    expect(addressesOf(endpointsMembers({ subsets }, options))).toEqual([
      '192.0.2.1:6443',
      '192.0.2.3:443',
    ]);
  });

  it.each([
    [{}, ['192.0.2.1:6443', '[2001:db8::1]:6443']],
    [{ family: 'ipv6' }, ['[2001:db8::1]:6443']],
    [{ nodeAddress: 'external' }, ['203.0.113.1:6443']],
  ] as const)('are a Node’s first address of each family, given %o', (more, expected) => {
    const addresses = [
      { type: 'Hostname', address: 'cp1' },
      { type: 'ExternalIP', address: '203.0.113.1' },
      ...['192.0.2.1', '192.0.2.2', '2001:db8::1'].map((address) => ({
        type: 'InternalIP',
        address,
      })),
    ];
    const members = nodeMembers({ status: { addresses } }, { ...options, ...more });
    expect(addressesOf(members)).toEqual(expected);
  });

  it('have canonical addresses, whatever the object holds', () => {
    const junk = fc.jsonValue({ maxDepth: 1 });
    const list = (item: fc.Arbitrary<unknown>) =>
      fc.oneof(
        { arbitrary: fc.array(item, { maxLength: 3 }), weight: 4 },
        { arbitrary: junk, weight: 1 },
      );
    const ip = fc.oneof(fc.ipV4(), fc.ipV6(), junk);
    const ports = list(fc.record({ port: fc.oneof(fc.integer({ min: -1, max: 70_000 }), junk) }));
    const addresses = list(
      fc.oneof(ip, fc.record({ ip, address: ip, type: fc.constant('InternalIP') })),
    );
    const part = fc.record({ addresses, ports, conditions: junk });
    const object = fc.record({ ports, endpoints: list(part), subsets: list(part), status: part });
    fc.assert(
      fc.property(object, (value) => {
        for (const read of [sliceMembers, endpointsMembers, nodeMembers]) {
          for (const { address } of read(value, options)) {
            expect(formatAddress(parseAddress(address, 0))).toBe(address);
          }
        }
      }),
      { seed: 1, numRuns: 300 },
    );
  });
});
