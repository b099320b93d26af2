// Installs the package into fresh applications outside the checkout, as users do. It needs the npm registry.
import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { cp, mkdir, mkdtemp, readFile, rm, symlink, writeFile } from 'node:fs/promises';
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

let folder: string;
const sources = { tarball: '', git: '' };

beforeAll(async () => {
  folder = await mkdtemp(join(tmpdir(), 'bulkhead-package-'));
  // A copy, because packing rebuilds dist/, which other tests are using.
  const repository = join(folder, 'repository');
  await mkdir(repository);
  const files = [
    'lib',
    'docs',
    'scripts',
    'package.json',
    'package-lock.json',
    'README.md',
    'LICENSE',
    '.gitignore',
  ];
  for (const name of [...files, 'tsconfig.json', 'tsconfig.build.json', 'tsconfig.cjs.json']) {
    await cp(name, join(repository, name), { recursive: true });
  }
  await run(repository, 'git', 'init', '--quiet');
  await run(repository, 'git', 'add', '.');
  await run(
    repository,
    'git',
    '-c',
    'user.name=test',
    '-c',
    'user.email=test@example.com',
    'commit',
    '--quiet',
    '-m',
    'copy',
  );
  sources.git = `git+${pathToFileURL(repository).href}`;

  await symlink(resolve('node_modules'), join(repository, 'node_modules'));
  await run(repository, 'npm', 'pack', '--pack-destination', folder);
  sources.tarball = join(folder, `${manifest.name}-${manifest.version}.tgz`);
}, 10 * MINUTES);

afterAll(() => rm(folder, { recursive: true, force: true }));

async function createApp(name: string, type: string, major: number, source: string, extra: string[]) {
  const app = join(folder, name);
  await cp('test/package/app', app, { recursive: true });
  await writeFile(join(app, 'package.json'), JSON.stringify({ name, private: true, type }));
  const nest = ['common', 'core', 'platform-express', 'testing'].map((part) => `@nestjs/${part}@${major}`);
  const tools = ['rxjs', 'reflect-metadata', `typescript@${major === 11 ? 5 : 6}`, '@types/node@20'];
  await run(app, 'npm', 'install', '--prefer-offline', source, ...nest, ...tools, ...extra);
  for (const peer of Object.keys(manifest.peerDependenciesMeta))
    expect(existsSync(join(app, 'node_modules', peer))).toBe(false);
  await run(app, 'npx', '--no', '--', 'tsc');
  return app;
}

it(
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
    for (const source of [join(framework, 'framework-1.0.0.tgz'), sources.tarball])
      await run(app, 'npm', 'install', '--prefer-offline', '--package-lock-only', source);
    const { packages } = JSON.parse(await readFile(join(app, 'package-lock.json'), 'utf8'));
    expect(Object.keys(packages).filter((path) => path.endsWith('@nestjs/core'))).toEqual([
      'node_modules/@nestjs/core',
    ]);
    expect(packages['node_modules/@nestjs/core'].version).toMatch(/^11\./);
  },
);

describe('installed with no optional peer', { timeout: 10 * MINUTES }, () => {
  const expected = { statuses: [200, 503], retryAfter: '1', admitted: 1 };

  it('from the tarball, guards a route in CommonJS on Nest 11, also under Jest', async () => {
    const app = await createApp('commonjs', 'commonjs', 11, sources.tarball, ['jest@30']);
    expect(JSON.parse((await run(app, 'node', 'dist/main.js')).stdout)).toEqual(expected);
    expect((await run(app, 'npx', '--no', '--', 'jest', '--testMatch', '**/*.spec.cjs')).stderr).toContain(
      '1 passed',
    );
  });

  it('from a git URL, guards a route in ESM on Nest 12, and has its command', async () => {
    const app = await createApp('esm', 'module', 12, sources.git, []);
    expect(JSON.parse((await run(app, 'node', 'dist/main.js')).stdout)).toEqual(expected);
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
    expect(await readFile(join(app, 'node_modules/nestjs-bulkhead/docs/options.md'), 'utf8')).toContain(
      'maxConcurrentCalls',
    );
  });
});
