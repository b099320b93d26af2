import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join, resolve } from 'node:path';
import ts from 'typescript';
import { onTestFinished, vi } from 'vitest';

interface Surroundings {
  /** Which of the page's TypeScript examples. Default: the first. */
  index?: number;
  /** What the example only declares, as the reader's own code. */
  declared?: Record<string, unknown>;
  env?: Record<string, string>;
  /** Other files of its folder, by name. */
  files?: Record<string, string>;
}

/** Runs an example as the page shows it, and gives its exports. */
export async function runExample(page: string, { index = 0, declared, env, files }: Surroundings = {}) {
  const source = [...readFileSync(page, 'utf8').matchAll(/^```ts\n(.*?)^```/gms)][index]![1]!;
  // Inside the project, so that the example's imports resolve.
  mkdirSync('dist', { recursive: true });
  const folder = mkdtempSync(resolve('dist', 'example-'));
  onTestFinished(() => {
    rmSync(folder, { recursive: true });
    vi.unstubAllGlobals().unstubAllEnvs();
  });
  for (const [name, value] of Object.entries(declared ?? {})) vi.stubGlobal(name, value);
  for (const [name, value] of Object.entries(env ?? {})) vi.stubEnv(name, value);
  for (const [name, text] of Object.entries(files ?? {})) writeFileSync(join(folder, name), text);
  const options = {
    module: ts.ModuleKind.ESNext,
    target: ts.ScriptTarget.ES2022,
    experimentalDecorators: true,
    emitDecoratorMetadata: true,
  };
  writeFileSync(join(folder, 'example.js'), ts.transpile(source, options));
  return import(join(folder, 'example.js'));
}

/** Starts a dependency for an example to call, and gives its URL. */
export async function serve(listener: RequestListener) {
  const server = createServer(listener);
  await new Promise<void>((listening) => server.listen(0, '127.0.0.1', listening));
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

export const times = <T>(count: number, make: (index: number) => T) =>
  Array.from({ length: count }, (_, index) => make(index));
