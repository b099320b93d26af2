import { chmodSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { ContextBulkhead, FileArtifactStore } from 'nestjs-bulkhead/context';
import { describe, expect, it } from 'vitest';
import { BIG_LOG, chatter, isWellFormed, NEEDLE, setUp, temporaryDirectory, tokensOf } from './fixtures.js';

const noDisk = { save: async () => '/artifacts/one.txt', open: async () => undefined };

describe('capToolOutput', () => {
  it.each(['', '\x1b[31mred\x1b[0m\r\n', '<|endoftext|>', 'a'.repeat(20_000), chatter(300)])(
    'gives text within the cap back unchanged, and saves nothing (%#)',
    async (text) => {
      const { context, files } = setUp();
      expect(await context.capToolOutput(text)).toEqual({ text, tokens: tokensOf(text), truncated: false });
      expect(files()).toEqual([]);
    },
  );

  it('passes a text of exactly the cap, and cuts it at one token less', async () => {
    const { context } = setUp();
    const text = chatter(900);
    expect((await context.capToolOutput(text, { maxTokens: tokensOf(text) })).truncated).toBe(false);
    expect((await context.capToolOutput(text, { maxTokens: tokensOf(text) - 1 })).truncated).toBe(true);
  });

  it('holds 4,000 tokens by default, and saves the whole output at the path that it names', async () => {
    const { text, tokens, truncated, artifactPath } = await setUp().context.capToolOutput(BIG_LOG);
    expect(truncated).toBe(true);
    expect(tokens).toBe(tokensOf(text));
    expect(tokens).toBeLessThanOrEqual(4000);
    expect(tokens).toBeGreaterThan(3500);
    expect(text).toContain(artifactPath);
    expect(readFileSync(artifactPath!, 'utf8')).toBe(BIG_LOG);
  });

  it.each([
    ['one line of 5 MB', () => 'some words, and more. '.repeat(240_000)],
    ['1 MB of one letter', () => 'a'.repeat(1e6)],
    ['1 MB of spaces', () => ' '.repeat(1e6)],
    ['1 MB of newlines', () => '\n'.repeat(1e6)],
    ['emoji', () => `x${'👩‍👩‍👧😀'.repeat(20_000)}`],
    ['CJK', () => '漢字𠮷の文章です。'.repeat(20_000)],
    ['special tokens', () => '<|endoftext|>\n<|im_start|>'.repeat(5000)],
    ['unclosed brackets', () => '['.repeat(200_000)],
    ['unfinished terminal codes', () => '\x1b]\x1b['.repeat(100_000)],
  ])('keeps %s within the cap and well-formed', async (_, make) => {
    const { context } = setUp();
    const raw = make();
    for (const maxTokens of [100, 4000]) {
      const { text, tokens, artifactPath } = await context.capToolOutput(raw, { maxTokens });
      expect(tokens).toBe(tokensOf(text));
      expect(tokens).toBeLessThanOrEqual(maxTokens);
      expect(isWellFormed(text)).toBe(true);
      expect(text).toContain(artifactPath);
      expect(readFileSync(artifactPath!, 'utf8') === raw).toBe(true);
    }
  });

  it('shows the tokenizer only a small part of a large output, in small pieces', async () => {
    const seen: number[] = [];
    const { context } = setUp({
      countTokens: (text) => (seen.push(text.length), Math.ceil(text.length / 4)),
    });
    await context.capToolOutput('a'.repeat(5e6));
    expect(Math.max(...seen)).toBeLessThan(20_000);
    expect(seen.reduce((sum, length) => sum + length)).toBeLessThan(200_000);
  });

  it('lets the event loop turn while it works', async () => {
    const context = new ContextBulkhead({ artifacts: noDisk });
    await context.countTokens('loaded');
    let turned = false;
    setImmediate(() => (turned = true));
    await context.capToolOutput(BIG_LOG.repeat(40));
    expect(turned).toBe(true);
  });

  const fragment = fc.oneof(
    fc.string({ unit: 'binary', maxLength: 30 }),
    fc.string({ unit: 'grapheme', maxLength: 30 }),
    fc.string({ maxLength: 60 }),
    fc.constantFrom(
      '\n',
      '\r\n',
      '\r',
      ' ',
      '\n/',
      "'s",
      '\x1b[31m',
      'Error: ',
      '\ud83d',
      '漢。',
      '\u0085',
      '123',
    ),
  );
  const anyText = fc
    .array(fc.tuple(fc.array(fragment, { maxLength: 8 }), fc.integer({ min: 1, max: 60 })), {
      maxLength: 8,
      size: 'max',
    })
    .map((parts) => parts.map(([fragments, times]) => fragments.join('').repeat(times)).join(''));
  const anyOutput = fc.oneof(
    anyText,
    anyText,
    fc.tuple(anyText, fc.jsonValue()).map((value) => JSON.stringify(value)),
  );
  const runs = { seed: 4, numRuns: Number(process.env.PROPERTY_RUNS ?? 80) };

  it.each([
    ['o200k_base', undefined],
    ['a count of characters', (text: string) => text.length],
    ['a count that does not add up', (text: string) => 7 + Math.floor(text.length ** 1.2 / 9)],
  ])('holds any cap for any Unicode text, by %s', async (_, countTokens) => {
    const context = new ContextBulkhead({ artifacts: noDisk, countTokens });
    const count = countTokens ?? tokensOf;
    const anyCap = fc.oneof(fc.integer({ min: 100, max: 400 }), fc.integer({ min: 100, max: 8000 }));
    await fc.assert(
      fc.asyncProperty(anyOutput, anyCap, async (raw, maxTokens) => {
        const { text, truncated } = await context.capToolOutput(raw, { maxTokens });
        expect(count(text)).toBeLessThanOrEqual(maxTokens);
        expect(truncated).toBe(count(raw) > maxTokens);
        expect(truncated ? isWellFormed(text) && text.includes('/artifacts/one.txt') : text === raw).toBe(
          true,
        );
      }),
      runs,
    );
  });

  it('counts in pieces to the same total as the tokenizer', async () => {
    const context = new ContextBulkhead();
    const prose = fc
      .array(fragment, { minLength: 300, maxLength: 400 })
      .map((fragments) => fragments.join(''));
    await fc.assert(
      fc.asyncProperty(prose, async (text) => {
        expect(await context.countTokens(text)).toBe(tokensOf(text));
      }),
      { ...runs, numRuns: runs.numRuns / 4 },
    );
  });

  it.each([
    [undefined, ''],
    [null, 'null'],
    [Buffer.from('héllo'), 'héllo'],
    [new RangeError('too far'), 'RangeError: too far'],
    [
      { id: 2n ** 64n, tags: new Set(['a']), at: new Date(0), no: undefined },
      '{"id":"18446744073709551616","tags":["a"],"at":"1970-01-01T00:00:00.000Z"}',
    ],
  ])('turns a value that is no string into text (%#)', async (raw, text) => {
    expect((await setUp().context.capToolOutput(raw)).text).toBe(text);
  });

  it('reads an ArrayBuffer as UTF-8', async () => {
    const { buffer } = new TextEncoder().encode('héllo');
    expect((await setUp().context.capToolOutput(buffer)).text).toBe('héllo');
  });

  it.each([
    ['a promise', Promise.resolve('log')],
    ['a stream', new Response('log').body],
    ['a Response', new Response('log')],
  ])('refuses %s, which JSON would turn into {}', async (_, raw) => {
    await expect(setUp().context.capToolOutput(raw)).rejects.toThrow('Await it or read it');
  });

  it('copes with a value that holds itself', async () => {
    const loop: Record<string, unknown> = { name: 'loop' };
    loop.self = loop;
    expect((await setUp().context.capToolOutput(loop)).text).toMatch(/loop.*Circular/s);
  });

  it('writes nothing outside the directory for a tool or a scope named ../../x', async () => {
    const root = temporaryDirectory();
    const directory = join(root, 'a', 'b');
    const context = new ContextBulkhead({ artifacts: new FileArtifactStore({ directory }) });
    const { artifactPath } = await context.capToolOutput(BIG_LOG, { tool: '../../x', scope: '../../x' });
    expect(dirname(artifactPath!)).toBe(directory);
    expect(readdirSync(root, { recursive: true })).toHaveLength(4);
  });

  const failing = (code: string) => ({
    ...noDisk,
    save: () => Promise.reject(Object.assign(new Error(code), { code })),
  });
  it.each([
    ['a full disk', () => failing('ENOSPC')],
    ['a read-only disk', () => failing('EROFS')],
    [
      'an output over the limit',
      () => new FileArtifactStore({ directory: temporaryDirectory(), maxArtifactBytes: 1000 }),
    ],
    [
      'a directory that cannot be made',
      () => {
        const file = join(temporaryDirectory(), 'file');
        writeFileSync(file, '');
        return new FileArtifactStore({ directory: join(file, 'artifacts') });
      },
    ],
  ])('holds the cap on %s, and says that the rest was not saved', async (_, makeStore) => {
    const { context, events } = setUp({ artifacts: makeStore() });
    const output = await context.capToolOutput(BIG_LOG, { maxTokens: 200 });
    expect(tokensOf(output.text)).toBeLessThanOrEqual(200);
    expect(output.text).toContain(NEEDLE);
    expect(output.text).toContain('The rest was not saved');
    expect(output).not.toHaveProperty('artifactPath');
    expect(events[0]).toMatchObject({ type: 'save-failed', error: expect.any(Error) });
    expect(context.status().totals.saveFailures).toBe(1);
  });

  it.skipIf(!process.geteuid)('holds the cap when a real directory can no longer be written', async () => {
    const { context, directory, events, files } = setUp();
    await context.capToolOutput(BIG_LOG);
    // Permissions do not bind root.
    const isRoot = process.geteuid!() === 0;
    chmodSync(directory, 0o555);
    if (isRoot) process.seteuid!(65_534);
    const output = await context.capToolOutput(BIG_LOG).finally(() => {
      if (isRoot) process.seteuid!(0);
      chmodSync(directory, 0o700);
    });
    expect(output.text).toContain('The rest was not saved');
    expect(tokensOf(output.text)).toBeLessThanOrEqual(4000);
    expect(events[1]).toMatchObject({ type: 'save-failed', error: { code: 'EACCES' } });
    expect(files()).toHaveLength(1);
  });

  it('shortens its own excerpt anew from the whole output', async () => {
    const { context, files } = setUp();
    const first = await context.capToolOutput(BIG_LOG);
    const second = await context.capToolOutput(first.text, { maxTokens: 200 });
    expect(second.artifactPath).toBe(first.artifactPath);
    expect(second.text).toMatch(/\[… lines \d+-39\d\d\]/);
    expect(tokensOf(second.text)).toBeLessThanOrEqual(200);
    expect(files()).toHaveLength(1);
  });

  it.each([
    ['has been added to', 'Exit code 1\n', 'ann'],
    ['comes from another scope', '', 'bob'],
  ])('saves an excerpt that %s as it is', async (_, added, scope) => {
    const { context } = setUp();
    const raw = added + (await context.capToolOutput(BIG_LOG, { scope: 'ann' })).text;
    const { artifactPath } = await context.capToolOutput(raw, { maxTokens: 200, scope });
    expect(readFileSync(artifactPath!, 'utf8')).toBe(raw);
  });

  it('holds the cap when the path alone would pass it', async () => {
    const { context } = setUp({ artifacts: { ...noDisk, save: async () => chatter(50) } });
    const output = await context.capToolOutput(BIG_LOG, { maxTokens: 100 });
    expect(tokensOf(output.text)).toBeLessThanOrEqual(100);
    expect(output).toMatchObject({
      text: expect.stringContaining('too long to show'),
      artifactPath: chatter(50),
    });
  });

  it('refuses bad options, and names the fix', async () => {
    expect(() => new ContextBulkhead({ toolOutputTokens: 99 })).toThrow(
      'toolOutputTokens must be a whole number of 100',
    );
    expect(() => new ContextBulkhead({ reportToken: 300 } as never)).toThrow('Did you mean reportTokens?');
    expect(() => new ContextBulkhead({ artifacts: '/tmp' as never })).toThrow('such as a FileArtifactStore');
    await expect(setUp().context.capToolOutput('', { maxTokens: 99 })).rejects.toMatchObject({
      code: 'BULKHEAD_CONFIG',
    });
    const { context } = setUp({ countTokens: (async () => 1) as never });
    await expect(context.capToolOutput('text')).rejects.toThrow('countTokens must return a number');
  });
});

describe('capTool', () => {
  it('passes the arguments on, and caps the result under the name of the function', async () => {
    const { context } = setUp();
    const build = async (count: number) => chatter(count);
    expect(await context.capTool(build)(2)).toBe(chatter(2));
    expect(tokensOf(await context.capTool(build, { maxTokens: 200 })(2000))).toBeLessThanOrEqual(200);
    expect(context.status().tools.build).toMatchObject({ calls: 2, truncations: 1 });
  });

  it('throws a small error as it is', async () => {
    const error = new TypeError('small');
    await expect(setUp().context.capTool(() => Promise.reject(error))()).rejects.toBe(error);
  });

  it('caps a large error, in its stack too', async () => {
    const cause = Object.assign(new TypeError(BIG_LOG), { code: 'E_BUILD' });
    const tool = setUp().context.capTool(() => Promise.reject(cause), { maxTokens: 200 });
    const error = await tool().catch((thrown) => thrown);
    expect(error).toMatchObject({ name: 'TypeError', code: 'E_BUILD', cause });
    expect(tokensOf(error.message)).toBeLessThanOrEqual(200);
    expect(error.stack.length).toBeLessThan(4000);
    expect(readFileSync(error.artifactPath, 'utf8')).toBe(BIG_LOG);
  });
});
