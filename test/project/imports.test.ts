import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import ts from 'typescript';
import { expect, it } from 'vitest';

const files = readdirSync('lib', { recursive: true, encoding: 'utf8' })
  .filter((file) => file.endsWith('.ts'))
  .map((file) => join('lib', file));

const resolveFrom = (file: string, specifier: string) =>
  join(dirname(file), specifier).replace(/\.js$/, '.ts');
const packageOf = (specifier: string) => /^(@[^/]+\/)?[^/]+/.exec(specifier)![0];

/** Type imports included. */
const specifiers = new Map(
  files.map((file) => [
    file,
    ts.preProcessFile(readFileSync(file, 'utf8')).importedFiles.map(({ fileName }) => fileName),
  ]),
);
const targetsOf = (file: string) =>
  (specifiers.get(file) ?? []).filter((name) => name.startsWith('.')).map((name) => resolveFrom(file, name));
const edges = files.flatMap((from) => targetsOf(from).map((to) => ({ from, to })));
const foldersOf = (file: string) => relative('lib', dirname(file)).split(sep);
const forbidden = (isAllowed: (from: string[], to: string[], target: string) => boolean) =>
  edges
    .filter(({ from, to }) => !isAllowed(foldersOf(from), foldersOf(to), to))
    .map(({ from, to }) => `${from} imports ${to}`);

it('no file imports itself, however indirectly', () => {
  const circles: string[] = [];
  const done = new Set<string>();
  const visit = (file: string, path: string[]) => {
    if (path.includes(file)) circles.push([...path.slice(path.indexOf(file)), file].join(' -> '));
    else if (!done.has(file)) for (const target of targetsOf(file)) visit(target, [...path, file]);
    done.add(file);
  };
  for (const file of files) visit(file, []);
  expect(edges.length).toBeGreaterThan(500);
  expect(circles).toEqual([]);
});

it('inside core, imports go one way, and limits, queue and stats do not know each other', () => {
  const layers: Record<string, number> = {
    util: 0,
    model: 1,
    config: 2,
    'event-loop': 2,
    limits: 3,
    queue: 3,
    stats: 3,
    admission: 4,
    fleet: 5,
    '': 6,
  };
  const isAllowed = ([top, from = '']: string[], [toTop, to = '']: string[]) =>
    top !== 'core' || (toTop === 'core' && (from === to || layers[to]! < layers[from]!));
  expect(forbidden(isAllowed)).toEqual([]);
});

it('nest imports core, and a feature imports core, nest, and other features by their index', () => {
  const isAllowed = ([from]: string[], [to, inner]: string[], target: string) => {
    if (from === to) return true;
    if (to === 'core') return inner === undefined || ['util', 'model', 'config'].includes(inner);
    if (to === 'nest') return from !== 'core';
    // The command is part of no entry, and must not load Nest through the index of routing.
    if (from === 'cli') return to === 'routing';
    return !['', 'core', 'nest'].includes(from!) && target === join('lib', to!, 'index.ts');
  };
  expect(forbidden(isAllowed)).toEqual([]);
});

it("only nest/internals imports from inside Nest's packages", () => {
  const deep = files.filter((file) => specifiers.get(file)!.some((name) => /^@nestjs\/[^/]+\//.test(name)));
  expect(new Set(deep.map(dirname))).toEqual(new Set([join('lib', 'nest', 'internals')]));
});

it('core takes HttpException and Logger from Nest, and nothing else', () => {
  const inner = files.filter((file) => foldersOf(file)[0] === 'core');
  const lines = inner.flatMap((file) => readFileSync(file, 'utf8').match(/^.*from '@nestjs\/.*$/gm) ?? []);
  expect(new Set(lines)).toEqual(
    new Set(['HttpException', 'Logger'].map((name) => `import { ${name} } from '@nestjs/common';`)),
  );
});

it('the root entry loads no optional peer, and nothing that only another entry needs', () => {
  const reached = new Set(['lib/index.ts']);
  const packages = new Set<string>();
  for (const file of reached) {
    const { outputText } = ts.transpileModule(readFileSync(file, 'utf8'), {
      compilerOptions: { module: ts.ModuleKind.ESNext },
    });
    for (const [, specifier] of outputText.matchAll(/^(?:import|export) .*from '(.+)';$/gm)) {
      if (specifier!.startsWith('.')) reached.add(resolveFrom(file, specifier!));
      else if (!specifier!.startsWith('node:')) packages.add(packageOf(specifier!));
    }
  }
  expect([...packages].sort()).toEqual([
    '@nestjs/common',
    '@nestjs/core',
    'fastest-levenshtein',
    'on-headers',
    'rxjs',
    'valibot',
  ]);
});
