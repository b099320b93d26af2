import { spawnSync } from 'node:child_process';
import { readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import type { CapOptions } from 'nestjs-bulkhead/context';
import { describe, expect, it } from 'vitest';
import {
  BIG_LOG,
  isWellFormed,
  lines,
  NEEDLE,
  setUp,
  temporaryDirectory,
  tokensOf,
  word,
} from './fixtures.js';

async function cap(raw: unknown, kind?: CapOptions['kind'], maxTokens = 600) {
  const { text } = await setUp().context.capToolOutput(raw, { kind, maxTokens });
  expect(tokensOf(text)).toBeLessThanOrEqual(maxTokens);
  return text;
}

describe('a file', () => {
  const source = lines(2000, (n) => (n % 9 ? `const ${word(n)} = ${n};` : `throw new Error('${word(n)}');`));

  it.each([
    ['source code', source],
    ['CRLF', source.replaceAll('\n', '\r\n')],
    ['JSON', JSON.stringify(source.split('\n'), null, 1)],
    ['one line', source.replaceAll('\n', '🙂')],
  ])('of %s is one first page, which read_artifact goes on from', async (_, file) => {
    const { context } = setUp({ toolOutputTokens: 600 });
    const { text, tokens, artifactPath } = await context.capToolOutput(file, { kind: 'file' });
    const [, shown, line, column] =
      /^([^]*)\[Lines 1-\d+ of \d+\. Continue with fromLine (\d+)(?:, fromColumn (\d+))?/.exec(text)!;
    const page = column ? shown!.slice(0, -1) : shown!;
    const next = await context.artifactTools().read_artifact.execute({
      path: artifactPath!,
      fromLine: Number(line),
      fromColumn: Number(column ?? 1),
    });
    expect(page + next.slice(0, 50)).toBe(file.slice(0, page.length + 50));
    expect(tokens).toBeGreaterThan(500);
  });

  it('stays a page when it meets a smaller cap', async () => {
    const { context } = setUp();
    const { text } = await context.capToolOutput(source, { kind: 'file' });
    expect((await context.capToolOutput(text, { maxTokens: 300 })).text).toMatch(/Lines 1-\d+ of 2000/);
  });

  it('does not decide how an error of its tool is shortened', async () => {
    const tool = setUp().context.capTool(() => Promise.reject(new Error(BIG_LOG)), { kind: 'file' });
    await expect(tool()).rejects.toThrow(NEEDLE);
  });
});

describe('a table', () => {
  it.each<[string, string, (n: number) => string, string]>([
    ['CSV', 'id,note\n', (n) => `${n},error ${word(n)}`, '\n'],
    ['CSV from a spreadsheet', '\uFEFF"id";"note"\r\n', (n) => `${n};"two\r\n\r\n""lines"""\r`, '\n\r\n'],
    ['tabs and inches', 'id\tsize\n', (n) => `${n}\t5" nail`, ''],
    ['Markdown', '| id |\n| :--- |\n', (n) => `| ${n} |`, '\n'],
    ['psql', ' id | a\n----+---\n', (n) => ` ${n} | b`, '\n(3000 rows)\n'],
    ['mysql', '+----+\n| id |\n+----+\n', (n) => `| ${n} |`, '\n+----+\n3000 rows in set (0.01 sec)'],
  ])('of %s keeps its heading, its first rows and the total', async (_, heading, rowAt, footer) => {
    const text = await cap(heading + lines(3000, rowAt) + footer, 'table');
    const shown = 3000 - Number(/(\d+) more rows, 3000 in total/.exec(text)![1]);
    const page = heading + lines(shown, rowAt);
    expect(shown).toBeGreaterThan(20);
    expect(text.slice(0, text.indexOf('\n[…'))).toBe(page);
    expect(text).toContain(`fromLine ${page.split('\n').length + 1}.`);
  });

  it('of objects stays JSON', async () => {
    expect(
      await cap(
        Array.from({ length: 3000 }, (_, id) => ({ id })),
        'table',
      ),
    ).toMatch(/^\[\{"id":0\},.*3000 in total"\]\n/);
  });
});

describe('a page of HTML', () => {
  const sections = lines(30, (n) => `<h2>Part <b>${n}</b></h2><p>${`Fish &amp; ${word(n)}.\n `.repeat(30)}`);
  const body = `<title>Menu</title><style>p { top: 0 }</style><script>if (a<b) track("<h1>")</script>
    <nav><a href="/">Home</a></nav><svg><title>Icon</title></svg><p hidden>Unseen</p>
    <table><tr><th>a<th>b<tr><td>1<td>2</table><pre>x\n  y</pre>${sections}`;

  it.each([
    ['a doctype', `\uFEFF<!-- saved -->\n<!DOCTYPE HTML>${body}`, undefined],
    ['an html tag', `<html lang="en">${body}`, undefined],
    ['its kind', body, 'html'],
  ] as const)('known by %s gives its title, its text and every heading', async (_, html, kind) => {
    const text = await cap(html, kind);
    expect(text).toMatch(/^Title: Menu\na \| b\n1 \| 2\nx\n {2}y\n## Part 1\nFish & \w+\. Fish/);
    expect(text.match(/^## Part \d+$/gm)).toHaveLength(30);
  });

  it('is saved as it came', async () => {
    const { artifactPath } = await setUp().context.capToolOutput(body, { kind: 'html', maxTokens: 200 });
    expect(readFileSync(artifactPath!, 'utf8')).toBe(body);
  });

  it('is read only up to a depth, and says that there is more', async () => {
    expect(await cap(`<html><p>Top</p>${'<div>'.repeat(200_000)}end`)).toMatch(/^Top\n\[… more text\]/);
  });
});

describe('a diff', () => {
  function repository() {
    const cwd = temporaryDirectory();
    const git = (command: string) =>
      spawnSync('git', ['-c', 'user.name=a', '-c', 'user.email=a@example.com', ...command.split(' ')], {
        cwd,
        encoding: 'utf8',
      }).stdout;
    const write = (name: string, text: string) => writeFileSync(join(cwd, name), text);
    const source = (version: string) => lines(200, (n) => (n % 20 ? word(n) : `-- ${version} ${n}`));
    git('init');
    for (const name of ['a.sql', 'b c.sql', 'z.sql']) write(name, source('old'));
    write('gone.txt', 'bye\n');
    write('from.txt', 'moved\n');
    git('add -A');
    git('commit -m One');
    for (const name of ['a.sql', 'b c.sql', 'z.sql']) write(name, source('new'));
    write('a.lock', `${lines(3000, word)}\n`);
    write('logo.png', '\0\x01');
    rmSync(join(cwd, 'gone.txt'));
    renameSync(join(cwd, 'from.txt'), join(cwd, 'to.txt'));
    git('add -A');
    git('commit -m Two');
    return git;
  }

  it.each(['diff HEAD~', 'show --color=always', 'format-patch -1 --stdout'])(
    'from git %s lists every file, then whole hunks',
    async (command) => {
      const git = repository();
      const text = await cap(git(command), undefined, 1000);
      expect(text.split('\n').slice(0, 8)).toEqual([
        '[7 files, +3030 -31]',
        'a.lock +3000 -0 (new)',
        'a.sql +10 -10',
        'b c.sql +10 -10',
        'gone.txt +0 -1 (deleted)',
        'logo.png +0 -0 (new)',
        'to.txt +0 -0 (renamed)',
        'z.sql +10 -10',
      ]);
      const hunksIn = (diff: string) => diff.match(/^@@.*(\n(?!-- $)[ +\\-].*)+/gm)!;
      expect(hunksIn(git('diff HEAD~'))).toEqual(expect.arrayContaining(hunksIn(text)));
      expect(text).toContain('+++ b/z.sql\n@@');
    },
  );

  it('shows the start of a hunk when none fits', async () => {
    expect(await cap(repository()('diff HEAD~ -- a.lock'))).toMatch(
      /@@ -0,0 \+1,3000 @@\n(\+\w+\n){50,}\[… lines \d+-3006\]/,
    );
  });

  it('counts the files that it has no room to name', async () => {
    const text = await cap(
      lines(900, (n) => `--- ${word(n)}\t2020\n+++ ${word(n)}\t2021\n@@ -1 +1 @@\n-a\n+b`),
    );
    const named = text.match(/^\w+ \+1 -1$/gm)!.length;
    expect(text).toContain(`[… ${900 - named} more files]`);
  });
});

describe('any kind', () => {
  it('must be one of the six', async () => {
    await expect(cap('a', 'csv' as never)).rejects.toThrow("kind must be one of 'log', 'json', 'diff'");
  });

  it.each(['json', 'diff'] as const)('is a log when the text is no %s', async (kind) => {
    expect(await cap(BIG_LOG, kind)).toContain(NEEDLE);
  });

  it('holds any cap for any text', async () => {
    const { context } = setUp({ artifacts: { save: async () => 'saved', open: async () => undefined } });
    const piece = fc.oneof(
      fc.string({ unit: 'binary' }),
      fc.constantFrom(
        '\n',
        '\r',
        '"',
        '<h1>',
        '</p>',
        '\n--- a\n+++ b\n',
        '\n@@ -1,9 +1,9 @@\n',
        '\n+',
        '\ndiff -u',
        'Error: ',
        '$ ',
      ),
    );
    const kinds = fc.constantFrom('log', 'json', 'diff', 'file', 'table', 'html');
    await fc.assert(
      fc.asyncProperty(
        fc.array(piece, { minLength: 1 }),
        kinds,
        fc.integer({ min: 100, max: 400 }),
        async (pieces, kind, maxTokens) => {
          const { text } = await context.capToolOutput(pieces.join('').repeat(200), { kind, maxTokens });
          expect(tokensOf(text)).toBeLessThanOrEqual(maxTokens);
          expect(isWellFormed(text)).toBe(true);
        },
      ),
      { seed: 4, numRuns: 200 },
    );
  });
});
