import { describe, expect, it } from 'vitest';
import { BIG_LOG, chatter, lines, NEEDLE, setUp, word } from './fixtures.js';

const cap = async (log: string, maxTokens = 600) =>
  (await setUp().context.capToolOutput(log, { maxTokens })).text;
const buried = (text: string) => `${chatter(1000)}\n${text}\n${chatter(1000, 'asset')}`;

describe('shortening a log', () => {
  it('keeps the head, the tail and an error with its surroundings', async () => {
    const text = await cap(BIG_LOG);
    const all = BIG_LOG.split('\n');
    expect(text.startsWith(all[0]!)).toBe(true);
    expect(text).toContain(all.slice(1999, 2003).join('\n'));
    expect(text).toContain(all.slice(-3).join('\n'));
  });

  it('accounts for every line, as shown or by its number', async () => {
    const all = BIG_LOG.split('\n');
    const rebuilt = (await cap(BIG_LOG))
      .split('\n')
      .slice(0, -1)
      .flatMap((line) => {
        const [, from, to = from] = /^\[… lines? (\d+)(?:-(\d+))?\]$/.exec(line) ?? [];
        return from ? all.slice(Number(from) - 1, Number(to)) : line;
      });
    expect(rebuilt).toEqual(all);
  });

  it.each([
    "src/a.c:3:1: error: unknown type name 'u8'",
    'error[E0308]: mismatched types',
    "a.ts(1,7): error TS2322: Type 'string' is not assignable",
    'java.lang.IllegalStateException: closed',
    'Traceback (most recent call last):',
    'E   KeyError',
    'panic: index out of range',
    'fatal: not a git repository',
    'Segmentation fault (core dumped)',
    "undefined reference to `main'",
    'Caused by: timeout',
    'Uncaught (in promise) 4',
    'connect ECONNRESET',
    'CRITICAL disk is full',
    '--- FAIL: TestSum (0.00s)',
    'not ok 7 - adds',
    '  ✖ adds',
    '  ● cart › adds',
    '  1) cart adds:',
    'npm ERR! code E404',
    "E: Package 'x' has no installation candidate",
    'e: A.kt: (3, 5): Unresolved reference: x',
    'Execution halted',
    'Out of memory',
    'write: No space left on device',
    'Illegal instruction (core dumped)',
    '* What went wrong:',
    'CONFLICT (content): Merge conflict in a.ts',
    ' ! [rejected] main -> main',
    "terminate called after throwing an instance of 'int'",
    "make: *** No rule to make target 'x'.  Stop.",
    "The command '/bin/sh -c x' returned a non-zero code: 1",
    'make: *** [all] Stop.',
    'Process completed with exit code 2.',
    'cp: /etc/x: Permission denied',
    "Couldn't reach the host",
    'lib/a.rb:12:3: C: Line is too long.',
    '\x1b[31msomething odd\x1b[0m',
  ])('finds %j in the middle', async (line) => {
    expect(await cap(buried(line))).toContain(line.replace('\x1b[31m', '').replace('\x1b[0m', ''));
  });

  it.each([
    '✓ throws TypeError: on null',
    'gcc -Werror -c src/error.c',
    'Finished with 0 errors',
    'test_fail ... ok',
  ])('does not take %j for a failure', async (line) => expect(await cap(buried(line))).not.toContain(line));

  it.each([
    ['"level":"info","error":null', '"level":"error"'],
    ['"level":30', '"level":50'],
    ['"severity":"info"', '"severity":"critical"'],
  ])('finds, among lines of JSON with %s, the one with %s', async (usual, failed) => {
    const log = lines(3000, (n) => `{${n === 1500 ? failed : usual},"order":${n}}`);
    expect(await cap(log)).toContain(`{${failed},"order":1500}`);
  });

  it('tells "3 errors" from an earlier "0 errors"', async () => {
    expect(await cap(`${buried('Found 0 errors')}\n${buried('Found 3 errors')}`)).toContain('Found 3 errors');
  });

  it('strips colour codes, redraws and the marks of CI runners', async () => {
    const log = `${chatter(1000)}\n\x1b[1;32mgreen\x1b[0m\nget 1%\rget 50%\rget done\r\n2024-05-06T07:08:09.1234567Z stamped`;
    expect(await cap(log)).toContain('\ngreen\nget done\nstamped\n');
  });

  it('keeps a failure that a redraw would have covered', async () => {
    expect(await cap(buried(`get 1%\r${NEEDLE}\rget 2%`))).toContain(NEEDLE);
  });

  it.each([
    ['CRLF', (log: string) => log.replaceAll('\n', '\r\n')],
    ['a byte order mark and a last newline', (log: string) => `\uFEFF${log}\n`],
  ])('gives the same lines for a log with %s', async (_, resave) => {
    const body = async (log: string) => (await cap(log)).split('\n').slice(1, -1);
    expect(await body(resave(BIG_LOG))).toEqual(await body(BIG_LOG));
  });

  it.each([
    ['numbers', (n: number) => `AssertionError: expected ${n} to be ${n + 1}`],
    ['quoted values', (n: number) => `KeyError: no entry '${word(n)}' in the table`],
  ])('counts failures that differ only in %s, and keeps the lone one among them', async (_, failure) => {
    const log = lines(
      501,
      (n) => `FAIL case ${n}\n  ${n === 250 ? NEEDLE : failure(n)}\n    at run (a.js:1:1)`,
    );
    const text = await cap(log, 4000);
    expect(text).toContain(`${failure(1)} [500 like this]`);
    expect(text).toContain(`FAIL case 250\n  ${NEEDLE}\n    at run`);
    expect(text.split('FAIL case').length).toBeLessThan(40);
  });

  it.each([
    ["  error: 'connection was lost'", "  error: 'disk is full'"],
    ['{"level":"error","msg":"connection was lost"}', '{"level":"error","msg":"disk is full"}'],
    ['Error: request gave status 503', 'Error: request gave status 404'],
  ])('does not count %j and %j as one', async (common, rare) => {
    const text = await cap(lines(1001, (n) => (n === 500 ? rare : common)));
    expect(text).toContain(`${common} [1000 like this]`);
    expect(text).toContain(rare);
  });

  it('keeps a lone error among thousands of failures that all differ', async () => {
    const log = lines(6000, (n) =>
      n === 3000 ? NEEDLE : `LookupError: nothing for ${word(n)} ${word(n + 1)}`,
    );
    expect(await cap(log)).toContain(NEEDLE);
  });

  it('keeps a faint cause among hundreds of failed tests with different titles', async () => {
    const log = lines(
      200,
      (n) => `  ● ${word(n)} works\n    ${n === 77 ? 'Timeout of 5 s passed' : 'expected 1, got 2'}`,
    );
    expect(await cap(log, 1000)).toContain('Timeout of 5 s passed');
    expect(await cap(log, 4000)).toContain(`${word(77)} works\n    Timeout of 5 s passed`);
  });

  it('leaves spare room empty in a flood of failures', async () => {
    const log = lines(
      500,
      (n) => `not ok ${n}\n  took: ${n}.5\n  Error: expected ${n}\n  at run (a.js:${n}:1)`,
    );
    expect((await cap(log, 4000)).split('took').length).toBeLessThan(12);
  });

  it('keeps each of thirty distinct errors', async () => {
    const errors = Array.from({ length: 30 }, (_, n) => `Error: ${word(n)} is broken`);
    const text = await cap(errors.map((error, n) => `${error}\n${chatter(100, word(n))}`).join('\n'), 1000);
    expect(errors.filter((error) => !text.includes(error))).toEqual([]);
  });

  it('keeps what is above a failed command, however much clean-up follows', async () => {
    const text = await cap(buried(`the reason\n${chatter(5, 'step')}\nThe command "make" exited with 2.`));
    expect(text).toContain('the reason');
  });

  it('prefers a failed command to the errors of those before and after it', async () => {
    const noise = (topic: string) => lines(40, (n) => `Error: ${word(n)} ${topic} is out of date`);
    const reason = lines(25, (n) => `${word(n)} differs`);
    const log = `$ setup\n${noise('mirror')}\n${chatter(400)}\n$ check\n${reason}\nThe command "check" exited with 1.\n$ clean\n${noise('cache')}`;
    expect(await cap(log, 300)).toContain(reason);
  });

  it('keeps the first of many errors, with their total', async () => {
    const errorAt = (n: number) =>
      `src/${word(n)}.ts(${n},7): error TS${2300 + n}: Cannot find ${word(n + 1)}.`;
    const text = await cap(`${lines(144, errorAt)}\n${chatter(300)}`, 1000);
    expect(text).toContain(errorAt(1));
    expect(text).toContain('\n[144 error lines in all]\n');
  });

  it('keeps the file under which an error is listed', async () => {
    const problems = (file: number) =>
      lines(80, (n) =>
        file === 9 && n === 60
          ? '  60:1  error  x is not defined'
          : `  ${n}:1  warning  Unexpected ${word(n)}`,
      );
    const text = await cap(lines(20, (file) => `src/file${file}.js\n${problems(file)}\n`));
    expect(text).toMatch(/src\/file9\.js\n((?!src).*\n)*  60:1  error/);
  });

  it('keeps the place of a failed test among errors that passing tests log', async () => {
    const noise = (from: number) =>
      lines(30, (n) => `console.error\n  Error: no answer from ${word(from + n)}\n${chatter(20)}`);
    const failure = `  ● adds\n    Received: 3\n${lines(12, (n) => `    ${n} | ${word(n)}(${word(n + 1)});`)}\n    at sum.test.js:9:5`;
    expect(await cap(`${noise(0)}\n${failure}\n${noise(50)}`)).toMatch(/Received: 3[^]*sum\.test\.js:9/);
  });

  it('keeps the error and its place in a long line of JSON', async () => {
    const req = Object.fromEntries(Array.from({ length: 60 }, (_, n) => [word(n), `value ${word(n + 1)}`]));
    const stack = `${NEEDLE}\n    at post (ledger.js:41:9)${'\n    at next (router.js:1:1)'.repeat(60)}`;
    const log = lines(500, (n) =>
      JSON.stringify(n === 250 ? { level: 50, req, err: { stack } } : { level: 30, n }),
    );
    expect(await cap(log, 1000)).toContain(`${NEEDLE}\\n    at post (ledger.js:41:9)`);
  });

  it('cuts a very long line around its error', async () => {
    const filler = 'all is well here. '.repeat(20_000);
    expect(await cap(`begin ${filler}${NEEDLE} ${filler} finish`)).toMatch(
      /^begin .*out of balance.* finish\n/,
    );
  });

  it('splits the room between head and tail when nothing failed', async () => {
    const [head, tail] = (await cap(chatter(3000))).split(/\[… lines.*/);
    expect(head!.length / tail!.length).toBeGreaterThan(0.7);
    expect(head!.length / tail!.length).toBeLessThan(1.3);
  });
});
