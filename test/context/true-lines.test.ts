import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { describe, expect, it } from 'vitest';
import { lines, setUp, temporaryDirectory, word } from './fixtures.js';

/** The lines of an excerpt, each with the number that the gap marks give it. */
function numbered(excerpt: string) {
  let next = 1;
  const shown = excerpt.split('\n').flatMap((text) => {
    const [, from, to = from] = /^\[… lines? (\d+)(?:-(\d+))?\]$/.exec(text) ?? [];
    if (!from) return text.includes('Shortened.') ? [] : { number: next++, text };
    expect(Number(from)).toBe(next);
    next = Number(to) + 1;
    return [];
  });
  return { shown, total: next - 1 };
}

describe.each([
  ['LF', '\n'],
  ['CRLF', '\r\n'],
  ['CR', '\r'],
])('data with lines that end in %s', (_, ending) => {
  it.each<[string, (n: number) => string]>([
    ['a time and a comma', (n) => `2026-03-14T09:00:00.1234567Z,${n}`],
    ['a time and a space', (n) => `2026-03-14T09:00:00.1234567Z ${n}`],
    ['\\x01 between fields', (n) => `${n}\x0125\x01400`],
    ['empty last fields', (n) => `${n}\t${word(n)}\t\t`],
    ["a runner's word", (n) => `section_start:${n},x`],
    ['blank rows', (n) => (n % 3 === 0 ? `${n},${word(n)}` : '')],
  ])('and rows with %s is shown, found and read as it is', async (_, rowAt) => {
    const rows = lines(3000, rowAt).split('\n');
    const { context } = setUp({ toolOutputTokens: 400 });
    const { text, artifactPath } = await context.capToolOutput(rows.join(ending) + ending);
    const { shown, total } = numbered(text);
    expect(total).toBe(3000);
    expect(shown.length).toBeGreaterThan(5);
    expect(shown.map((line) => line.text)).toEqual(shown.map(({ number }) => rows[number - 1]));

    const { search_artifact, read_artifact } = context.artifactTools();
    const [path, row] = [artifactPath!, rows[2399]!];
    expect(await search_artifact.execute({ path, pattern: `^${row}$` })).toBe(`2400: ${row}\n[1 match.]`);
    expect(await read_artifact.execute({ path, fromLine: 2400, toLine: 2400 })).toContain(row);
  });
});

describe("a terminal's output", () => {
  it('keeps its separators, and is searched as stored too', async () => {
    const { context } = setUp({ toolOutputTokens: 400 });
    const log = `\x1b[1mrows\x1b[0m\nget 1%\rget 2%\n${lines(3000, (n) => `${n}\x0125`)}`;
    const { text, artifactPath } = await context.capToolOutput(log);
    expect(text).toContain('rows\nget 2%\n1\x0125\n');
    const search = (pattern: string) =>
      context.artifactTools().search_artifact.execute({ path: artifactPath!, pattern });
    expect(await search('get 1%')).toContain('2: get 1%');
    expect(await search('\\x1b\\[1m')).toContain('[1 match.]');
  });
});

describe('a diff', () => {
  function diffBy(command: string[]) {
    const cwd = temporaryDirectory();
    const git = (...args: string[]) =>
      spawnSync('git', ['-c', 'user.name=a', '-c', 'user.email=a@example.com', ...args], {
        cwd,
        encoding: 'utf8',
      }).stdout;
    git('init');
    for (const version of [1, 2, 3]) {
      for (let file = 0; file < 12; file++) {
        const changed = (n: number) =>
          n % 40 === 0 ? `throw new Error: ${word(file * n + version)}` : 'keep';
        const lineAt = (n: number) =>
          `${n % 10 === 0 ? `${changed(n)} v${version}` : 'same'} ${word(n + file)}`;
        writeFileSync(join(cwd, `${word(file)}.ts`), `${lines(100, lineAt)}\n`);
      }
      git('add', '-A');
      git('commit', '-m', `Version ${version}`);
    }
    return git(...command);
  }

  /** The kinds of header under which some changed line stands wrongly. */
  function wrongHeaders(excerpt: string, diff: string) {
    const all = stripVTControlCharacters(diff)
      .split('\n')
      .map((text, index) => ({ text, number: index + 1 }));
    // The list of files comes before the diff's own lines.
    const { shown } = numbered(excerpt.replace(/^\[\d+ files.*\n(.* \+\d+ -\d+.*\n)+/, ''));
    const changed = shown.filter(({ text }) => /^[+-]\w/.test(text));
    expect(changed.length).toBeGreaterThan(3);
    return ['commit ', 'diff --git ', '+++ ', '@@ '].filter((header) => {
      const above = (among: typeof all) =>
        changed.map(
          (line) => among.findLast((one) => one.number < line.number && one.text.startsWith(header))?.number,
        );
      return above(shown).join() !== above(all).join();
    });
  }

  it.each(['diff HEAD~', 'diff -U0 HEAD~', 'diff --color=always HEAD~', 'log -p'])(
    'from git %s has every changed line under its own headers',
    async (command) => {
      const diff = diffBy(command.split(' '));
      for (const maxTokens of [600, 2000])
        expect(wrongHeaders((await setUp().context.capToolOutput(diff, { maxTokens })).text, diff)).toEqual(
          [],
        );
    },
  );

  it("has them without git's own lines, and inside JSON", async () => {
    const stdout = diffBy(['diff', 'HEAD~']).replace(/^(diff|index) .*\n/gm, '');
    const { text } = await setUp().context.capToolOutput({ stdout });
    expect(wrongHeaders(JSON.parse(text.split('\n')[0]!).stdout, stdout)).toEqual([]);
  });
});
