import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import tseslint from 'typescript-eslint';

/** Which other folders of src/ each folder may import. docs/architecture.md gives the reasons. */
const MAY_IMPORT = {
  values: [],
  pool: ['values'],
  io: ['values'],
  config: ['values', 'io'],
  credentials: ['values', 'io', 'config/schema'],
  discovery: ['values', 'io', 'credentials', 'pool/types'],
  probes: ['values', 'io', 'credentials', 'pool/types'],
  host: ['values', 'io', 'pool/types'],
  proxy: ['values', 'io', 'pool'],
  admin: ['values', 'io', 'pool'],
  balancer: [
    'values',
    'io',
    'config',
    'credentials',
    'discovery',
    'probes',
    'host',
    'pool',
    'proxy',
    'admin',
  ],
  node: [
    'values',
    'io',
    'config',
    'credentials',
    'host',
    'admin/subject',
    'admin/control-messages',
  ],
  check: [
    'values',
    'io',
    'config',
    'credentials',
    'discovery',
    'probes',
    'host',
    'pool',
    'balancer',
    'node',
  ],
  adopt: ['values', 'io', 'config', 'credentials', 'host', 'pool', 'node', 'check', 'fence'],
  fence: ['values', 'io'],
  fleet: ['values', 'io'],
  exec: ['values', 'io', 'config', 'credentials', 'discovery', 'host', 'pool', 'admin', 'balancer'],
  demo: ['values', 'io', 'credentials', 'discovery/curator', 'testing', 'index'],
  testing: ['values', 'io', 'credentials', 'discovery/curator'],
};
/** What each of these folders may not import. `node:net` is there for its address parser. */
const NO_IO = { pool: '^[^.]', values: '^(?!\\.|yaml$|leven$|@exodus/bytes/|node:net$)' };
const EVERYTHING = [...Object.keys(MAY_IMPORT), 'cli', 'index'];

/** `depth` is 1 for the folder's own files, and 2 for those in its subfolders. */
function importRules(folder, allowed, depth) {
  const others = EVERYTHING.filter((name) => name !== folder).join('|');
  const exceptions = allowed.map((name) => `(?!${name}[/.])`).join('');
  const patterns = [
    {
      regex: `^(\\.\\./){${depth},}${exceptions}(${others})[/.]`,
      message: `${folder}/ may import only: ${allowed.join(', ') || 'itself'}.`,
    },
  ];
  if (folder in NO_IO) patterns.push({ regex: NO_IO[folder], message: `${folder}/ does no I/O.` });
  return {
    files: [depth === 1 ? `src/${folder}/*` : `src/${folder}/*/**`],
    rules: { 'no-restricted-imports': ['error', { patterns }] },
  };
}

export default defineConfig(
  { ignores: ['dist', 'build'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  { files: ['**/*.js', '**/*.mjs'], rules: { 'no-undef': 'off' } },
  {
    files: ['src/**/*.ts'],
    extends: [tseslint.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/no-confusing-void-expression': 'off',
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
      '@typescript-eslint/switch-exhaustiveness-check': [
        'error',
        { considerDefaultExhaustiveForUnions: true },
      ],
    },
  },
  {
    files: ['src/**/*.ts', 'bench/**/*.ts'],
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
    },
  },
  {
    // All that the balancer may run. The other commands carry no traffic.
    files: ['src/**/*.ts'],
    ignores: [
      'src/testing/**',
      'src/cli/{check,start-cached}.ts',
      'src/{adopt,check,fence,node}/**',
    ],
    rules: {
      'no-restricted-syntax': [
        'error',
        ...[
          'ImportSpecifier[imported.name=/Sync$/]',
          'CallExpression[callee.property.name=/Sync$/]',
        ].map((selector) => ({
          selector,
          message: 'A file system that hangs would hold up traffic. Use the promise form.',
        })),
      ],
    },
  },
  Object.entries(MAY_IMPORT).flatMap(([folder, allowed]) =>
    [1, 2].map((depth) => importRules(folder, allowed, depth)),
  ),
  {
    files: ['src/pool/**', 'src/values/**'],
    rules: {
      'no-restricted-globals': ['error', 'setTimeout', 'setInterval', 'performance', 'process'],
      'no-restricted-properties': [
        'error',
        { object: 'Math', property: 'random' },
        { object: 'Date', property: 'now' },
      ],
    },
  },
);
