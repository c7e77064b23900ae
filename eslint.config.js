import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import tseslint from 'typescript-eslint';

/** Which other folders of src/ each folder may import. docs/architecture.md gives the reasons. */
const MAY_IMPORT = {
  values: [],
  config: ['values'],
  pool: ['values'],
  discovery: ['values', 'pool/types'],
  health: ['values', 'pool/types'],
  host: ['values', 'pool/types'],
  proxy: ['values', 'pool'],
  admin: ['values', 'pool'],
  testing: ['values', 'discovery/curator'],
};
const EVERYTHING = [...Object.keys(MAY_IMPORT), 'balancer', 'cli', 'index'];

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
  if (folder === 'pool') patterns.push({ regex: '^[^.]', message: 'The pool does no I/O.' });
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
  Object.entries(MAY_IMPORT).flatMap(([folder, allowed]) =>
    [1, 2].map((depth) => importRules(folder, allowed, depth)),
  ),
  {
    files: ['src/pool/**'],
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
