import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import ts from 'typescript';
import { expect, it } from 'vitest';

const files = readdirSync('lib', { recursive: true, encoding: 'utf8' })
  .filter((file) => file.endsWith('.ts'))
  .map((file) => join('lib', file));

const importsOf = (source: string) => ts.preProcessFile(source).importedFiles.map(({ fileName }) => fileName);
const resolveFrom = (file: string, specifier: string) =>
  join(dirname(file), specifier).replace(/\.js$/, '.ts');
const layerOf = (file: string) => relative('lib', file).split(sep)[0]!;
const packageOf = (specifier: string) => /^(@[^/]+\/)?[^/]+/.exec(specifier)![0];

/** The folders that a folder may import, beside itself. */
const mayImport = (layer: string) => ({ core: [], nest: ['core'], cli: ['core', 'routing'] })[layer];

it('imports point inward', () => {
  const outward = files
    .filter((file) => file !== 'lib/index.ts')
    .flatMap((file) =>
      importsOf(readFileSync(file, 'utf8'))
        .filter((specifier) => specifier.startsWith('.'))
        .filter((specifier) => {
          const [from, target] = [layerOf(file), resolveFrom(file, specifier)];
          const allowed: string[] = [from, ...(mayImport(from) ?? ['core', 'nest'])];
          const isOtherFeature = mayImport(from) === undefined && /^lib\/\w+\/index\.ts$/.test(target);
          return !allowed.includes(layerOf(target)) && !isOtherFeature;
        })
        .map((specifier) => `${file} imports ${specifier}`),
    );
  expect(files.length).toBeGreaterThan(0);
  expect(outward).toEqual([]);
});

it('core takes HttpException and Logger from Nest, and nothing else', () => {
  const inner = files.filter((file) => layerOf(file) === 'core');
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
    'rxjs',
    'valibot',
  ]);
});
