import { readFileSync } from 'node:fs';
import { capMcpTool } from 'nestjs-bulkhead/context';
import { describe, expect, it } from 'vitest';
import { BIG_LOG, pathIn, setUp } from './fixtures.js';

const redact = (text: string) =>
  text
    .replace(/\bsk-\w+/g, '[key]')
    .replace(/^DB_URL=.*$/gm, 'DB_URL=[url]')
    .replace(/"pin":\d+/g, '"pin":0');

describe('redact', () => {
  it.each([
    ['text', 'use sk-abc', 'use [key]'],
    ['bytes', Buffer.from('use sk-abc'), 'use [key]'],
    ['an error', new Error('bad', { cause: 'sk-abc' }), 'Error: bad\nCaused by: [key]'],
    ['the lines of a string in JSON', { out: 'a\nsk-abc\nDB_URL=x' }, '{"out":"a\\n[key]\\nDB_URL=[url]"}'],
    ['the keys of JSON', [{ pin: 1234, 'sk-abc': 1 }], '[{"pin":0,"[key]":1}]'],
  ])('covers %s within the cap', async (_, raw, text) => {
    expect(await setUp({ redact }).context.capToolOutput(raw)).toMatchObject({ text, truncated: false });
  });

  it('covers the excerpt and the artifact', async () => {
    const { text, artifactPath } = await setUp({ redact }).context.capToolOutput(`${BIG_LOG}\nsk-abc`);
    expect(text).toContain('[key]');
    expect(readFileSync(artifactPath!, 'utf8')).toBe(`${BIG_LOG}\n[key]`);
  });

  it('covers what a tool throws', async () => {
    const tool = setUp({ redact }).context.capTool(() => Promise.reject(new TypeError('bad sk-abc')));
    await expect(tool()).rejects.toMatchObject({ name: 'TypeError', message: 'bad [key]' });
  });

  it('covers every text of an MCP result', async () => {
    const resultWith = (secret: string) => ({
      content: [
        { type: 'text', text: secret },
        { type: 'resource', resource: { uri: 'file:///a', text: secret } },
        { type: 'resource_link', uri: `file:///${secret}`, name: 'a' },
        { type: 'image', data: 'AAAA', mimeType: 'image/png' },
      ],
      structuredContent: { secret },
    });
    expect(await capMcpTool(setUp({ redact }).context, resultWith)('sk-abc')).toEqual(resultWith('[key]'));
  });

  it('gives as text a structured value that it has left malformed', async () => {
    const { context } = setUp({ redact: (text) => text.replace(/"pin":\d+/, 'gone') });
    const result = await capMcpTool(context, () => ({ content: [], structuredContent: { pin: 1234 } }))();
    expect(result).toEqual({
      content: [{ type: 'text', text: expect.stringContaining('{gone}') }],
      isError: true,
    });
  });

  it.each([
    ['throws', (text: string) => JSON.parse(text) as string],
    ['is async', async (text: string) => JSON.parse(text) as string],
    ['returns nothing', () => undefined],
  ])('shows and saves nothing if it %s', async (_, broken) => {
    const { context, files } = setUp({ redact: broken as never });
    for (const raw of ['sk-abc', `sk-abc\n${BIG_LOG}`, { deep: ['sk-abc'] }]) {
      await expect(context.capToolOutput(raw)).rejects.toThrow(/^redact (?!.*sk-abc)/);
    }
    expect(files()).toEqual([]);
  });
});

describe('a scope that is a function', () => {
  it('names the owner for each call', async () => {
    const { context } = setUp();
    const tool = context.capTool((_user: string) => BIG_LOG, { scope: (user) => user });
    const [path] = [pathIn(await tool('ann')), await tool('bob')];
    const read = (scope: string) => context.artifactTools({ scope }).read_artifact.execute({ path });
    expect(await read('ann')).toContain('compiled');
    expect(await read('bob')).not.toContain('compiled');
  });

  it('must give a string', async () => {
    await expect(setUp().context.capToolOutput('a', { scope: () => 7 as never })).rejects.toThrow(
      'The result of options.scope must be a string, but is 7.',
    );
  });
});
