import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import ts from 'typescript';
import { expect, it } from 'vitest';

const pages = [
  'README.md',
  ...readdirSync('docs', { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith('.md'))
    .map((name) => join('docs', name)),
];
const read = (page: string) => readFileSync(page, 'utf8');

it('every TypeScript example compiles against the built package', { timeout: 180_000 }, () => {
  const examples = new Map<string, string>();
  for (const page of pages) {
    const text = read(page);
    for (const { 1: code, index } of text.matchAll(/^```(?:ts|typescript)\n(.*?)^```/gms)) {
      // Padded, so that an error gives the line of the page.
      const padding = '\n'.repeat(text.slice(0, index).split('\n').length);
      examples.set(resolve(`${page}.${index}.ts`), `${padding}${code}\nexport {};`);
    }
  }
  const { config } = ts.readConfigFile('tsconfig.json', (file) => read(file));
  const { options } = ts.convertCompilerOptionsFromJson(
    { ...config.compilerOptions, paths: {}, types: ['node', 'vitest/globals'] },
    resolve('.'),
  );
  const host = ts.createCompilerHost(options);
  host.readFile = (file) => examples.get(file) ?? ts.sys.readFile(file);
  const program = ts.createProgram([...examples.keys()], options, host);
  const problems = [...examples.keys()].flatMap((file) => {
    const source = program.getSourceFile(file)!;
    return [...program.getSyntacticDiagnostics(source), ...program.getSemanticDiagnostics(source)];
  });
  expect(examples.size).toBeGreaterThan(20);
  expect(ts.formatDiagnostics(problems, host)).toBe('');
});

it('every link between pages leads to a file and a heading', () => {
  const anchorsOf = (page: string) =>
    [...read(page).matchAll(/^#+ (.+)$/gm)].map(([, title]) =>
      title!
        .toLowerCase()
        .replaceAll(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = [...pages, 'CHANGELOG.md'].flatMap((page) =>
    [
      ...read(page)
        .replaceAll(/^```.*?^```/gms, '')
        .matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g),
    ]
      .filter(([, path, anchor]) => {
        const target = path ? join(dirname(page), path) : page;
        return !existsSync(target) || (anchor !== undefined && !anchorsOf(target).includes(anchor));
      })
      .map(([link]) => `${page}: ${link}`),
  );
  expect(broken).toEqual([]);
});

it('the index lists every page', () => {
  const index = read('docs/README.md');
  const others = pages.filter((page) => !page.endsWith('README.md'));
  expect(others.filter((page) => !index.includes(`(${relative('docs', page)})`))).toEqual([]);
});

it('troubleshooting has a row for every reason', () => {
  const type = /type RejectionReason =(.*?);/s.exec(read('lib/core/model/exceptions.ts'))![1]!;
  const reasons = [...type.matchAll(/'(.+?)'/g)].map(([, reason]) => reason!);
  const rows = [...read('docs/troubleshooting.md').matchAll(/^\| `(.+?)` +\| \d{3}/gm)].map(
    ([, row]) => row!,
  );
  expect(new Set(rows)).toEqual(new Set(reasons));
});

it('every guide is run by a test', () => {
  const tests = read('test/manual/guides.test.ts');
  expect(pages.filter((page) => page.includes('guides') && !tests.includes(`'${page}'`))).toEqual([]);
});
