import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { outlineJson } from '../../lib/context/shorten/json-outline.js';
import { capStructured } from '../../lib/context/mcp-result.js';
import { paced } from '../../lib/context/pacing.js';
import { toText } from '../../lib/context/to-text.js';
import { BIG_LOG, lines, NEEDLE, setUp, word } from './fixtures.js';

const rows = Array.from({ length: 5000 }, (_, id) => ({ id, name: `user ${id}`, roles: ['a', 'b', 'c'] }));

async function cap(raw: unknown, maxTokens = 500) {
  const output = await setUp().context.capToolOutput(raw, { maxTokens });
  return { ...output, json: JSON.parse(output.text.slice(0, output.text.lastIndexOf('\n'))) };
}

describe('shortening JSON', () => {
  const page = { data: { rows, cursor: 'next' }, total: 5000 };

  it.each([
    ['a value', page],
    ['compact text', JSON.stringify(page)],
    ['indented text', `\uFEFF${JSON.stringify(page, null, 2).replaceAll('\n', '\r\n')}\r\n`],
  ])('keeps the shape, the first rows and the total of %s', async (_, raw) => {
    const { json, artifactPath } = await cap(raw);
    const shown = json.data.rows.length - 1;
    expect(shown).toBeGreaterThan(10);
    expect(json).toEqual({
      data: { rows: [...rows.slice(0, shown), `… ${5000 - shown} more, 5000 in total`], cursor: 'next' },
      total: 5000,
    });
    expect(JSON.parse(readFileSync(artifactPath!, 'utf8').trim())).toEqual(page);
  });

  it('keeps the total at the smallest cap', async () => {
    expect((await cap(rows, 100)).json.at(-1)).toContain('5000 in total');
  });

  it('counts the keys of a large object', async () => {
    const { json } = await cap(Object.fromEntries(rows.map((row) => [row.name, row])));
    expect(json).toMatchObject({ 'user 0': { id: 0 }, '…': expect.stringContaining('5000 in total') });
  });

  it('shortens a log inside a field as a log', async () => {
    const { json } = await cap({ stdout: BIG_LOG, exitCode: 1 });
    expect(json).toEqual({ stdout: expect.stringContaining(NEEDLE), exitCode: 1 });
  });

  it('does not round long numbers', async () => {
    expect((await cap(`[${'9007199254740993,'.repeat(2000)}1]`)).text).toContain('[9007199254740993,');
  });

  it('treats a log that only begins like JSON as a log', async () => {
    const log = lines(2000, (n) => (n === 1000 ? `{"msg":"${NEEDLE}"}` : `{"request":${n}}`));
    expect((await setUp().context.capToolOutput(log)).text).toContain(NEEDLE);
  });

  it('agrees with JSON.parse on what is JSON', async () => {
    const damage = fc.tuple(
      fc.nat(),
      fc.nat(1),
      fc.constantFrom('', ',', ':', '"', ']', '}', '[', '{', '\\', '1', ' '),
    );
    await fc.assert(
      fc.asyncProperty(
        fc.array(fc.jsonValue({ maxDepth: 2 }), { maxLength: 3 }),
        damage,
        async (value, [place, cut, put]) => {
          const whole = JSON.stringify(value);
          const at = place % whole.length;
          const text = whole.slice(0, at) + put + whole.slice(at + cut);
          const parsed = await Promise.resolve(text)
            .then(JSON.parse)
            .catch(() => undefined);
          expect((await paced(outlineJson(text))) !== undefined).toBe(
            typeof parsed === 'object' && parsed !== null,
          );
        },
      ),
      { seed: 4, numRuns: 2000 },
    );
  });

  it('writes a value as JSON.stringify does', async () => {
    await fc.assert(
      fc.asyncProperty(fc.jsonValue(), fc.nat(300), async (item, count) => {
        const value = { item, items: Array.from({ length: count }, () => item) };
        expect(await paced(toText(value))).toBe(JSON.stringify(value));
      }),
      { seed: 4, numRuns: 40 },
    );
  });
});

describe('failures in JSON', () => {
  const messageAt = (n: number) =>
    ({ 1500: 'disk is full', 2999: 'lease was lost' })[n] ?? 'upstream is slow';

  it.each<[string, (failed: boolean, message: string) => unknown]>([
    ['strings', (failed, message) => `${failed ? 'ERROR' : 'INFO'} ${message}`],
    ['named levels', (failed, msg) => ({ level: failed ? 'error' : 'info', msg })],
    ['numbered levels', (failed, msg) => ({ level: failed ? 50 : 30, msg })],
    ['a field for the error', (failed, message) => ({ ok: !failed, error: failed ? { message } : null })],
  ])('keeps each distinct one in an array of %s, and accounts for every item', async (_, itemOf) => {
    const items = Array.from({ length: 3000 }, (_, n) => itemOf(n % 100 === 0 || n === 2999, messageAt(n)));
    const { json } = await cap(items);
    let next = 0;
    const shown = (json as unknown[]).flatMap((item) => {
      const gap = typeof item === 'string' && /^… (?:(\d+) more)?/.exec(item);
      if (gap) next += Number(gap[1] ?? 0);
      return gap ? [] : { item, index: next++ };
    });
    expect(shown.map(({ item }) => item)).toEqual(shown.map(({ index }) => items[index]));
    expect(next).toBe(3000);
    expect(shown.map(({ index }) => index)).toEqual(expect.arrayContaining([0, 1500, 2999]));
    expect(json.at(-1)).toContain('3000 in total');
  });

  it("keeps the lone one in a test report, with its place, and passes over a passing test's title", async () => {
    const stack = (message: string, file: string) =>
      `${message}\n    at ${file}:12:3${'\n    at run (runner.js:1:1)'.repeat(10)}`;
    const testAt = (suite: number, n: number) => {
      const isLone = suite === 290 && n === 7;
      if (n > 1 && !isLone)
        return { title: `throws TypeError: ${word(suite + n)}`, status: 'passed', failureMessages: [] };
      const message = isLone
        ? stack(NEEDLE, 'ledger.test.ts')
        : stack(`AssertionError: expected ${suite} to be 1`, `${word(suite)}.ts`);
      return { title: `adds ${word(suite + n)}`, status: 'failed', failureMessages: [message] };
    };
    const testResults = Array.from({ length: 300 }, (_, suite) => ({
      assertionResults: Array.from({ length: 10 }, (_, n) => testAt(suite, n)),
      status: 'failed',
    }));
    const { text } = await cap({ testResults });
    expect(text).toContain(`${NEEDLE}\\n    at ledger.test.ts:12:3`);
    expect(text).toContain('expected 0 to be 1');
    expect(text.split('AssertionError').length).toBeLessThan(6);
  });
});

describe('a value as text', () => {
  it.each([12, 200])('is linear for %i objects that all refer to each other', async (count) => {
    const all = Array.from({ length: count }, () => ({ peers: [] as unknown[] }));
    for (const one of all) one.peers = [...all];
    expect((await paced(toText(all))).length).toBeLessThan(20 * count ** 2);
  });

  it('is bounded for objects that share their parts, level after level', async () => {
    let value: unknown = 'leaf';
    for (let level = 0; level < 40; level++) value = [value, value];
    expect((await paced(toText(value))).length).toBeLessThan(20e6);
  });

  it('holds bytes as text at any depth', async () => {
    const bytes = new TextEncoder().encode('é');
    expect(await paced(toText([{ a: Buffer.from('é') }, bytes, bytes.buffer]))).toBe('[{"a":"é"},"é","é"]');
    expect(await paced(toText(Buffer.from('€'.repeat(200_000))))).toBe('€'.repeat(200_000));
  });

  it('shows and finds what spawnSync gives', async () => {
    const { status, stdout } = spawnSync('cat', { input: BIG_LOG });
    const { context } = setUp();
    const { text, artifactPath } = await context.capToolOutput({ status, stdout });
    expect(text).toContain(NEEDLE);
    const found = await context
      .artifactTools()
      .search_artifact.execute({ path: artifactPath!, pattern: 'ledger' });
    expect(found).toContain(NEEDLE);
  });
});

describe('a result that must keep its schema', () => {
  class Page {
    constructor(readonly rows: unknown[]) {}
  }
  const schema = z.object({
    rows: z.array(z.strictObject({ id: z.number(), name: z.string(), roles: z.array(z.string()) })),
  });
  const capped = (value: unknown) =>
    capStructured(value, setUp().context.capper, { maxTokens: 1000, tool: 'rows' }, schema);

  it('is left alone within the cap', async () => {
    const page = new Page(rows.slice(0, 3));
    expect(await capped(page)).toBe(page);
  });

  it('has fewer rows over it, and a text with the total', async () => {
    const { structuredContent, content } = (await capped(new Page(rows))) as {
      structuredContent: Page;
      content: { text: string }[];
    };
    expect(structuredContent.rows.length).toBeGreaterThan(10);
    expect(structuredContent).toEqual({ rows: rows.slice(0, structuredContent.rows.length) });
    expect(content[0]!.text).toContain('5000 in total');
  });
});
