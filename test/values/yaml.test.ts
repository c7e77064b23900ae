import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { InputError } from '../../src/values/errors.js';
import { parseYaml } from '../../src/values/yaml.js';

const parse = (text: string) => parseYaml(text, 'f.yaml');
const laughs = [...'bcdefg'].map(
  (name, i) => `${name}: &${name} [${`*${'abcdef'[i]},`.repeat(9)}]`,
);

describe('parseYaml', () => {
  it.each([
    ['YAML', 'a: [1, b]\n'],
    ['document markers', '---\na: [1, b]\n---\n'],
    ['JSON indented with tabs', '{\n\t"a": [\n\t\t1,\n\t\t"b"\n\t]\n}\n'],
    ['CRLF', 'a:\r\n- 1\r\n- b\r\n'],
    ['CR', 'a:\r- 1\r- b\r'],
    ['a no-break space in a comment', 'a: [1, b] # as:\u00a0pasted\n'],
    ['a merge', '<<: { a: [1, b] }\n'],
  ])('reads %s', (_name, text) => expect(parse(text)).toEqual({ a: [1, 'b'] }));

  it('reads a file of comments as null', () => expect(parse('# nothing\n')).toBeNull());

  it.each([
    ['a tab', 'a:\n\tb: SECRET\n', /line 2: a tab/],
    ['a duplicate key', 'SECRET: 1\nb: 2\nSECRET: 3\n', /line 3: a duplicate key/],
    ['two documents', 'a: SECRET\n---\nb: 2\n', /line 2: a second document/],
    ['an open quote', 'a: "SECRET', /line 1: a quote/],
    ['a bare IPv6 address', 'a: [::1]:6443\n', /line 1: .*in quotes/],
    ['an alias with no anchor', 'a: *SECRET\n', /an alias has no anchor/],
    ['a merge of itself', 'a: &x { <<: *x }\n', /expand too far/],
    ['a no-break space after a colon', 'b: 1\na:\u00a0SECRET\n', /line 2: .*no-break space/],
    ['no-break spaces that indent', 'a:\n\u00a0\u00a0- SECRET\n', /line 2: .*no-break space/],
    ['a no-break space after a dash', 'a:\n  -\u00a0SECRET\n', /line 2: .*no-break space/],
    ['a no-break space before a comment', 'a: SECRET\u00a0# why\n', /line 1: .*no-break space/],
    ['a no-break space before a quote', '{"a":\u00a0"SECRET"}', /line 1: .*no-break space/],
    ['a no-break space after a quote', 'a: "SECRET"\u00a0\n', /line 1: .*no-break space/],
    ['deep nesting of lists', '- '.repeat(20_000), /nests over 32/],
    ['aliases that multiply', ['a: &a [x]', ...laughs].join('\n'), /expand too far/],
    ['deep nesting', '['.repeat(100_000), /nests over 32/],
    ['endless items', '- a\n'.repeat(30_000), /over 100000 tokens/],
  ])('refuses %s by its cause, without quoting the file', (_name, text, cause) => {
    expect(() => parse(text)).toThrow(cause);
    expect(() => parse(text)).not.toThrow(/SECRET/);
  });

  it('keeps a no-break space that is part of a value', () => {
    expect(parse('a: b\u00a0c\nd: "\u00a0"')).toEqual({ a: 'b\u00a0c', d: '\u00a0' });
  });

  it('takes the last of a repeated key, and the first document, for a kubeconfig', () => {
    const text = 'a: { b: 1 }\na: { c: 2, c: 3 }\n---\na: "';
    expect(parseYaml(text, 'f', { lastKeyWins: true })).toEqual({ a: { c: 3 } });
  });

  it('keeps __proto__ an ordinary key', () => {
    const value = parse('__proto__: { polluted: 1 }') as object;
    expect(Object.keys(value)).toEqual(['__proto__']);
    expect('polluted' in value).toBe(false);
  });

  it('gives any text a value or an InputError that does not quote it', () => {
    const pieces = [
      ...'[]{},:-?&*!|>"\'#%@\\\t\n ',
      'SECRET',
      ': ',
      '\n  ',
      '---\n',
      '<<: ',
      '!!set ',
    ];
    fc.assert(
      fc.property(fc.array(fc.constantFrom(...pieces), { size: 'medium' }), (parts) => {
        try {
          parse(parts.join(''));
        } catch (error) {
          expect(error).toBeInstanceOf(InputError);
          expect(String(error)).not.toContain('SECRET');
        }
      }),
      { seed: 1, numRuns: 1000 },
    );
  });
});
