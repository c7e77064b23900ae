import { Duplex } from 'node:stream';
import { connect } from 'node:tls';
import fc from 'fast-check';
import { describe, expect, it, onTestFinished } from 'vitest';
import { OPENING_LIMIT_BYTES } from '../../src/proxy/relay.js';
import { classifyOpening, protocolOf } from '../../src/proxy/tls-records.js';

const record = (body: Uint8Array, type = 22) =>
  Buffer.concat([Buffer.of(type, 3, 1, body.length >> 8, body.length & 255), body]);
const body = fc.uint8Array({ minLength: 1, maxLength: 600, size: 'max' });
const records = fc.array(
  body.map((bytes) => record(bytes)),
  { minLength: 1, maxLength: 4 },
);
const seeded = { seed: 1, numRuns: 200 };

describe('the check of a client’s first bytes', () => {
  it('sees a handshake exactly at the end of each record, and a part of one elsewhere', () => {
    const property = fc.property(records, (list) => {
      const all = Buffer.concat(list);
      const ends = list.map((_, index) => Buffer.concat(list.slice(0, index + 1)).length);
      for (let length = 0; length <= all.length; length++) {
        const expected = ends.includes(length) ? 'handshake' : 'partial';
        if (classifyOpening(all.subarray(0, length)) !== expected) return false;
      }
      return true;
    });
    fc.assert(property, seeded);
  });

  it('refuses a handshake with any other kind of record behind it, such as early data', () => {
    const otherType = fc.nat(255).filter((type) => type !== 22);
    const property = fc.property(records, otherType, body, (list, type, bytes) => {
      expect(classifyOpening(Buffer.concat([...list, record(bytes, type)]))).toBe('other');
    });
    fc.assert(property, seeded);
  });

  it('never takes a refusal back, whatever follows', () => {
    const nearlyTls = fc.array(fc.oneof(fc.constantFrom(22, 3, 1, 0), fc.nat(255)));
    const property = fc.property(nearlyTls, nearlyTls, (start, rest) => {
      fc.pre(classifyOpening(Buffer.from(start)) === 'other');
      expect(classifyOpening(Buffer.from([...start, ...rest]))).toBe('other');
    });
    fc.assert(property, { ...seeded, numRuns: 1000 });
  });

  it.each([
    ['plain HTTP', Buffer.from('DELETE / HTTP/1.1')],
    ['an unknown major version', Buffer.of(22, 2)],
    ['an unknown minor version', Buffer.of(22, 3, 5)],
    ['an empty record', record(Buffer.of())],
  ])('refuses %s', (_what, bytes) => {
    expect(classifyOpening(bytes)).toBe('other');
  });

  it('takes 16 KiB and not a byte more', () => {
    expect(classifyOpening(record(Buffer.alloc(OPENING_LIMIT_BYTES - 5)))).toBe('handshake');
    expect(classifyOpening(record(Buffer.alloc(OPENING_LIMIT_BYTES - 4)))).toBe('other');
  });
});

it.each([
  [['http/1.1', 'h2'], 'http2'],
  [['http/1.1', 'h2c'], 'http1'],
  [undefined, 'exec'],
])(
  'a real hello that offers %j is read as %s, and any part of it without an error',
  async (ALPNProtocols, protocol) => {
    const hello = await new Promise<Buffer>((resolve) => {
      const socket = new Duplex({ read() {}, write: (bytes) => resolve(bytes) });
      const client = connect({ socket, ALPNProtocols, servername: 'h2.test' });
      onTestFinished(() => void client.destroy());
    });
    expect(protocolOf(hello)).toBe(protocol);
    for (let length = 0; length < hello.length; length++) {
      expect(['exec', 'http1', protocol]).toContain(protocolOf(hello.subarray(0, length)));
    }
  },
);
