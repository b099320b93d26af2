// Generated projects with one planted failure, and the real tools that report it.
// `project(planted)` gives the files, where `planted` is the number of the unit that fails, from 0 to UNITS - 1.
export const UNITS = 20;
export const MESSAGE = 'ledger is out of balance';

const VERBS = ['parses', 'rejects', 'retries', 'rounds', 'caches', 'streams', 'renders'];
const NOUNS = ['an empty order', 'a late payment', 'nested groups', 'an error page', 'a failed login'];
const CASES = 120;
const PLANTED_CASE = 61;

const range = (count, at) => Array.from({ length: count }, (_, n) => at(n));
const title = (n) => `${VERBS[n % VERBS.length]} ${NOUNS[n % NOUNS.length]}`;
/** Letters, because lines that differ only in digits are easily told to be alike. */
const word = (n) => (n * 7919 + 20_000).toString(26).replace(/\d/g, (digit) => 'qrstuvwxyz'[digit]);
const unitName = (unit) => `unit_${String(unit).padStart(2, '0')}`;

/** A file for each unit, with a line for each case. */
function units(planted, { path, head = '', usual, failing }) {
  const lineAt = (unit, n) => (unit === planted && n === PLANTED_CASE ? failing : usual)(unit * CASES + n);
  const source = (unit) => `${head}\n${range(CASES, (n) => lineAt(unit, n)).join('\n')}\n`;
  return {
    files: Object.fromEntries(range(UNITS, (unit) => [path(unitName(unit)), source(unit)])),
    file: path(unitName(planted)),
    line: PLANTED_CASE + 2,
  };
}

const withFiles = (project, files) => ({ ...project, files: { ...project.files, ...files } });

/** Tests that pass also log errors, as those of error handling do. */
const chatter = (n) =>
  n % 40 === 7
    ? `console.error('Error: could not reach ${word(n)}, retrying');`
    : n % 8 === 0
      ? `console.log('seeded table ${word(n)}');`
      : '';
const javascriptTests = (planted) =>
  units(planted, {
    path: (name) => `${name}.test.js`,
    usual: (n) => `test('${title(n)} ${word(n)}', () => { ${chatter(n)} expect(${n}).toBe(${n}); });`,
    failing: (n) => `test('${title(n)} ${word(n)}', () => { expect('${MESSAGE}').toBe('settled'); });`,
  });

const IN_ORDER = `module.exports = class {
  sort = (tests) => tests.toSorted((a, b) => a.path.localeCompare(b.path));
  cacheResults() {}
};`;
const jestProject = (planted) =>
  withFiles(javascriptTests(planted), {
    'in-order.js': IN_ORDER,
    'jest.config.json': '{ "transform": {}, "testSequencer": "./in-order.js" }',
  });

const VITEST = ['vitest', 'run', '--globals', '--no-isolate', '--maxWorkers=1'];
const JEST = ['jest', '--runInBand', '--no-watchman', '--cacheDirectory=.cache'];

const eslintProject = (planted) =>
  withFiles(
    units(planted, {
      path: (name) => `${name}.js`,
      usual: (n) => (n % 3 ? `const ${word(n)}_ = ${n};` : `console.log(${n});`),
      failing: () => 'ledgerBalance();',
    }),
    {
      'eslint.config.mjs': `export default [{
        languageOptions: { globals: { console: 'readonly' } },
        rules: { 'no-unused-vars': 'warn', 'no-console': 'warn', 'no-undef': 'error' },
      }];`,
    },
  );

const SERVICE = `import pino from 'pino';
const log = pino(pino.destination({ sync: true }));
for (let unit = 0; unit < ${UNITS}; unit++) {
  const { handlers } = await import('./unit_' + String(unit).padStart(2, '0') + '.mjs');
  for (const [n, handle] of handlers.entries()) {
    const req = { id: unit * 1000 + n, method: 'GET', url: '/orders/' + n };
    try {
      log.info({ req, result: handle(), res: { statusCode: 200 } }, 'request completed');
      if (n % 9 === 0) log.warn({ req, reason: 'timeout' }, 'cache read failed, using the database');
    } catch (err) {
      log.error({ req, err, res: { statusCode: 500 } }, 'request errored');
    }
  }
}`;

export const TOOLS = {
  Vitest: { command: [...VITEST, '--reporter=verbose'], project: javascriptTests },
  'Vitest, JSON': { command: [...VITEST, '--reporter=json'], project: javascriptTests, stdoutOnly: true },
  Jest: { command: [...JEST, '--verbose'], project: jestProject },
  'Jest, JSON': { command: [...JEST, '--json'], project: jestProject, stdoutOnly: true },
  tsc: {
    command: ['tsc', '--noEmit', '--noUnusedLocals'],
    message: "Property 'ledgerBalance' does not exist",
    project: (planted) =>
      withFiles(
        units(planted, {
          path: (name) => `${name}.ts`,
          head: 'export {};',
          usual: (n) => (n % 3 ? `const ${word(n)}_ = ${n};` : `export const ${word(n)}_: string = ${n};`),
          failing: () => 'Math.ledgerBalance();',
        }),
        { 'tsconfig.json': '{ "compilerOptions": { "lib": ["es5"], "types": [] } }' },
      ),
  },
  ESLint: { command: ['eslint', '.'], message: "'ledgerBalance' is not defined", project: eslintProject },
  'ESLint, JSON': {
    command: ['eslint', '--format=json', '.'],
    message: "'ledgerBalance' is not defined",
    project: eslintProject,
    stdoutOnly: true,
  },
  pytest: {
    command: ['pytest', '-v', '-s'],
    project: (planted) =>
      units(planted, {
        path: (name) => `test_${name}.py`,
        head: 'import warnings',
        usual: (n) =>
          `def test_${title(n).replaceAll(' ', '_')}_${word(n)}(): ` +
          (n % 10 ? 'pass' : `warnings.warn('${word(n)} is going away', DeprecationWarning)`),
        failing: (n) => `def test_${word(n)}(): assert ${n} == 0, '${MESSAGE}'`,
      }),
  },
  'gcc under make': {
    command: ['make', '--keep-going'],
    needs: ['gcc'],
    message: 'ledger_balance',
    project: (planted) =>
      withFiles(
        units(planted, {
          path: (name) => `${name}.c`,
          usual: (n) => `int f_${word(n)}(void) { ${n % 3 ? '' : `int v_${word(n)};`} return ${n}; }`,
          failing: (n) => `int f_${word(n)}(void) { return ledger_balance; }`,
        }),
        {
          Makefile: `CC = gcc\nCFLAGS = -Wall\nall: ${range(UNITS, (unit) => `${unitName(unit)}.o`).join(' ')}\n`,
        },
      ),
  },
  'a service that logs JSON': {
    command: ['node', 'service.mjs'],
    project: (planted) =>
      withFiles(
        units(planted, {
          path: (name) => `${name}.mjs`,
          head: 'export const handlers = [];',
          usual: (n) => `handlers.push(() => '${title(n)} ${word(n)}');`,
          failing: () => `handlers.push(() => { throw new RangeError('${MESSAGE}'); });`,
        }),
        { 'service.mjs': SERVICE.replace("'pino'", JSON.stringify(import.meta.resolve('pino'))) },
      ),
  },
};
