import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const fromRoot = (path) => fileURLToPath(new URL(path, import.meta.url));

const alias = [
  { find: /^nestjs-bulkhead$/, replacement: fromRoot('lib/index.ts') },
  { find: /^nestjs-bulkhead\/(.+)$/, replacement: fromRoot('lib/$1/index.ts') },
];

/** Takes every Nest package from test/nest11, so that the same suites run on the older major. */
const nest11 = {
  name: 'nest11',
  enforce: 'pre',
  resolveId(id) {
    return id.startsWith('@nestjs/') ? this.resolve(id, fromRoot('test/nest11/package.json')) : null;
  },
};

const shared = {
  setupFiles: ['reflect-metadata'],
  testTimeout: 30_000,
  hookTimeout: 120_000,
  execArgv: ['--expose-gc'],
};

export default defineConfig({
  test: {
    // Many suites mostly wait for servers, so no core is kept free.
    maxWorkers: Math.max(2, availableParallelism()),
    projects: [
      { resolve: { alias }, test: { ...shared, name: 'main', include: ['test/**/*.test.ts'] } },
      {
        resolve: { alias },
        plugins: [nest11],
        test: { ...shared, name: 'nest11', include: ['test/**/{nest,health}/**/*.test.ts'] },
      },
    ],
  },
});
