// Installs the package into fresh applications outside the checkout, as users do. It needs the npm registry.
import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { cp, mkdir, mkdtemp, readdir, readFile, rm, symlink, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };

const MINUTES = 60_000;
const env = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^(npm_(?!config_(registry|cache))|VITEST|NODE_ENV)/.test(name),
  ),
);

async function run(cwd: string, command: string, ...args: string[]) {
  try {
    const { stdout, stderr } = await promisify(execFile)(command, args, { cwd, env });
    return { stdout, stderr };
  } catch (error: any) {
    throw new Error(`${error.message}\n${error.stdout}`);
  }
}

const BUILD_INPUTS = ['lib', 'scripts', 'tsconfig.json', 'tsconfig.build.json', 'tsconfig.cjs.json'];
const SHIPPED = ['docs', 'README.md', 'CHANGELOG.md', 'LICENSE', 'package.json'];
const QUICKLY = ['--prefer-offline', '--no-audit', '--no-fund'];

let folder: string;
let tarball: string;
let packed: string[];

async function copyOf(name: string, files: string[]) {
  const copy = join(folder, name);
  await Promise.all(files.map((file) => cp(file, join(copy, file), { recursive: true })));
  return copy;
}

beforeAll(async () => {
  folder = await mkdtemp(join(tmpdir(), 'bulkhead-package-'));
  // `npm test` has built dist/. A copy, because npm 10 builds again despite the flag, and other tests are using it.
  const copy = await copyOf('built', [...BUILD_INPUTS, ...SHIPPED, '.gitignore', 'dist']);
  await symlink(resolve('node_modules'), join(copy, 'node_modules'));
  const { stdout } = await run(
    copy,
    'npm',
    'pack',
    '--json',
    '--ignore-scripts',
    '--pack-destination',
    folder,
  );
  const [{ filename, files }] = JSON.parse(stdout);
  tarball = join(folder, filename);
  packed = files.map(({ path }) => path);
}, 10 * MINUTES);

/** To build from git, npm installs every dev dependency and all that is locked. This copy has only the build's. */
async function gitUrl() {
  const copy = await copyOf('repository', [...BUILD_INPUTS, ...SHIPPED, '.gitignore']);
  const needed = ([name]: string[]) =>
    /^(typescript$|@types\/)/.test(name!) ||
    (name! in manifest.peerDependencies && !(name! in manifest.peerDependenciesMeta));
  const devDependencies = Object.fromEntries(Object.entries(manifest.devDependencies).filter(needed));
  await writeFile(join(copy, 'package.json'), JSON.stringify({ ...manifest, devDependencies }));
  await run(copy, 'git', 'init', '--quiet');
  await run(copy, 'git', 'add', '.');
  await run(
    copy,
    'git',
    '-c',
    'user.name=test',
    '-c',
    'user.email=test@example.com',
    'commit',
    '-qm',
    'copy',
  );
  return `git+${pathToFileURL(copy).href}`;
}

afterAll(() => rm(folder, { recursive: true, force: true }));

async function createApp(name: string, type: string, major: number, source: string, extra: string[]) {
  const app = join(folder, name);
  await cp('test/package/app', app, { recursive: true });
  await writeFile(join(app, 'package.json'), JSON.stringify({ name, private: true, type }));
  const nest = ['common', 'core', 'platform-express', 'testing'].map((part) => `@nestjs/${part}@${major}`);
  const tools = ['rxjs', 'reflect-metadata', `typescript@${major === 11 ? 5 : 6}`, '@types/node@20'];
  await run(app, 'npm', 'install', ...QUICKLY, source, ...nest, ...tools, ...extra);
  for (const peer of Object.keys(manifest.peerDependenciesMeta))
    expect(existsSync(join(app, 'node_modules', peer))).toBe(false);
  await run(app, 'npx', '--no', '--', 'tsc');
  return app;
}

it('the tarball holds the build, the manual, and nothing else', () => {
  const wanted = /^(dist\/(esm|cjs)\/.+\.(js|d\.ts)|dist\/cjs\/package\.json|docs\/.+\.(md|png|yml|json))$/;
  expect(packed.filter((path) => !wanted.test(path)).sort()).toEqual([
    'CHANGELOG.md',
    'LICENSE',
    'README.md',
    'package.json',
  ]);
  const entries = Object.values<any>(manifest.exports).flatMap((entry) => [entry.import, entry.require]);
  const files = entries.filter(Boolean).flatMap((file) => [file, file.replace(/js$/, 'd.ts')]);
  expect(packed.map((path) => `./${path}`)).toEqual(expect.arrayContaining(files));
  // Limits and queues are internal, and the command is no import.
  expect(packed.filter((path) => /\/(limits|queue|cli)\/.*\.d\.ts$|cjs\/cli\//.test(path))).toEqual([]);
});

it.concurrent(
  'npm installs it where Nest 11 is only a dependency of a dependency',
  { timeout: 10 * MINUTES },
  async () => {
    const [framework, app] = [join(folder, 'framework'), join(folder, 'on-framework')];
    await Promise.all([mkdir(framework), mkdir(app)]);
    const dependencies = {
      '@nestjs/common': '11',
      '@nestjs/core': '11',
      '@nestjs/graphql': '13.1',
      graphql: '16',
      rxjs: '7',
      'reflect-metadata': '0.2',
    };
    await writeFile(
      join(framework, 'package.json'),
      JSON.stringify({ name: 'framework', version: '1.0.0', dependencies }),
    );
    await run(framework, 'npm', 'pack');
    await writeFile(join(app, 'package.json'), '{}');
    for (const source of [join(framework, 'framework-1.0.0.tgz'), tarball])
      await run(app, 'npm', 'install', ...QUICKLY, '--package-lock-only', source);
    const { packages } = JSON.parse(await readFile(join(app, 'package-lock.json'), 'utf8'));
    expect(Object.keys(packages).filter((path) => path.endsWith('@nestjs/core'))).toEqual([
      'node_modules/@nestjs/core',
    ]);
    expect(packages['node_modules/@nestjs/core'].version).toMatch(/^11\./);
  },
);

describe.concurrent('installed with no optional peer', { timeout: 10 * MINUTES }, () => {
  const expected = { statuses: [200, 503], retryAfter: '1', admitted: 1 };

  it('from the tarball, guards a route in CommonJS on Nest 11, also under Jest', async () => {
    const app = await createApp('commonjs', 'commonjs', 11, tarball, ['jest@30']);
    expect(JSON.parse((await run(app, 'node', 'dist/main.js')).stdout)).toEqual(expected);
    expect((await run(app, 'npx', '--no', '--', 'jest', '--testMatch', '**/*.spec.cjs')).stderr).toContain(
      '2 passed',
    );
  });

  it('from a git URL, guards a route in ESM on Nest 12, and has its command', async () => {
    const app = await createApp('esm', 'module', 12, await gitUrl(), []);
    expect(JSON.parse((await run(app, 'node', 'dist/main.js')).stdout)).toEqual(expected);
    const installed = await readdir(join(app, 'node_modules/nestjs-bulkhead/dist'), { recursive: true });
    expect(installed.map((path) => `dist/${path}`)).toEqual(
      expect.arrayContaining(packed.filter((path) => path.startsWith('dist/'))),
    );
    expect(JSON.parse((await run(app, 'node', 'both-copies.mjs')).stdout)).toEqual({
      reason: 'full',
      caughtByEitherClass: true,
    });
    const { stdout } = await run(
      app,
      'npx',
      '--no',
      '--',
      'nestjs-bulkhead',
      'size',
      '--rate',
      '300',
      '--latency',
      '100ms',
    );
    expect(stdout).toMatch(/\b45\b/);
    expect(
      await readFile(join(app, 'node_modules/nestjs-bulkhead/docs/reference/options.md'), 'utf8'),
    ).toContain('maxConcurrentCalls');
  });
});
