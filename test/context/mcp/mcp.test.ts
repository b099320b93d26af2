import { readFileSync } from 'node:fs';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { InMemoryTransport } from '@modelcontextprotocol/sdk/inMemory.js';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { capMcpTool } from 'nestjs-bulkhead/context';
import { describe, expect, it, onTestFinished } from 'vitest';
import { z } from 'zod';
import { BIG_LOG, NEEDLE, pathIn, setUp, tokensOf } from '../fixtures.js';

const text = (value: string) => ({ type: 'text' as const, text: value });
const rows = Array.from({ length: 3000 }, (_, id) => ({ id, name: `user ${id}` }));
const row = z.object({ id: z.number(), name: z.string() });

async function connect(register: (server: McpServer) => unknown) {
  const server = new McpServer({ name: 'server', version: '1.0.0' });
  const client = new Client({ name: 'client', version: '1.0.0' });
  register(server);
  const [near, far] = InMemoryTransport.createLinkedPair();
  await Promise.all([server.connect(far), client.connect(near)]);
  onTestFinished(() => client.close());
  // From now on the client checks structured results against their schemas.
  await client.listTools();
  return {
    client,
    call: (name: string, input = {}): Promise<any> => client.callTool({ name, arguments: input }),
  };
}

describe('capMcpTool', () => {
  it('caps all text of a result together, and keeps its image', async () => {
    const { context } = setUp({ toolOutputTokens: 300 });
    const image = { type: 'image' as const, data: 'AAAA', mimeType: 'image/png' };
    const resource = { type: 'resource' as const, resource: { uri: 'log://build', text: BIG_LOG } };
    const { call } = await connect((server) =>
      server.registerTool(
        'build',
        { inputSchema: { target: z.string() } },
        capMcpTool(context, ({ target }) => ({ content: [text(target), image, resource] }), {
          tool: 'build',
        }),
      ),
    );
    const { content } = await call('build', { target: 'web' });
    expect(content).toEqual([text(expect.stringContaining(NEEDLE)), image]);
    expect(tokensOf(content[0].text)).toBeLessThanOrEqual(300);
    expect(readFileSync(pathIn(content[0].text), 'utf8')).toBe(`web\n${BIG_LOG}`);
    expect(context.status().tools.build).toMatchObject({ calls: 1, truncations: 1 });
  });

  it('passes a small result as it is, and caps a thrown error', async () => {
    const { context } = setUp({ toolOutputTokens: 300 });
    const small = { content: [text('a'), text('b')], structuredContent: { ok: true } };
    const { call } = await connect((server) => {
      server.registerTool(
        'small',
        {},
        capMcpTool(context, () => small),
      );
      server.registerTool(
        'crash',
        {},
        capMcpTool(context, () => Promise.reject(new Error(BIG_LOG))),
      );
    });
    expect(await call('small')).toEqual(small);
    const { isError, content } = await call('crash');
    expect(isError).toBe(true);
    expect(tokensOf(content[0].text)).toBeLessThanOrEqual(300);
  });

  async function query(outputSchema: z.ZodObject) {
    const { context } = setUp({ toolOutputTokens: 600 });
    const structuredContent = { rows, total: 3000 };
    const handler = () => ({
      content: [text(JSON.stringify(structuredContent, null, 2))],
      structuredContent,
    });
    const { call } = await connect((server) =>
      server.registerTool('query', { outputSchema }, capMcpTool(context, handler, { outputSchema })),
    );
    return call('query');
  }

  it('shortens structuredContent so that it still matches its schema', async () => {
    const { isError, content, structuredContent } = await query(
      z.object({ rows: z.array(row), total: z.number() }),
    );
    expect(isError).toBeUndefined();
    expect(structuredContent.rows.length).toBeGreaterThan(5);
    expect(structuredContent).toEqual({ rows: rows.slice(0, structuredContent.rows.length), total: 3000 });
    expect(tokensOf(content[0].text) + tokensOf(JSON.stringify(structuredContent))).toBeLessThanOrEqual(600);
    expect(content[0].text).toContain('3000 in total');
    expect(JSON.parse(readFileSync(pathIn(content[0].text), 'utf8')).rows).toEqual(rows);
  });

  it('gives an error with the path when no shorter value matches the schema', async () => {
    const result = await query(z.object({ rows: z.array(row).min(3000), total: z.number() }));
    expect(result).toEqual({ isError: true, content: [text(expect.stringContaining('Full output'))] });
  });

  it('tells the model that such a call succeeded', async () => {
    const { content } = await query(z.object({ rows: z.array(row).min(3000), total: z.number() }));
    expect(content[0].text).toContain('The call succeeded');
    expect(tokensOf(content[0].text)).toBeLessThanOrEqual(600);
  });

  it('keeps the first entries of a large map, and stays a success', async () => {
    const { context } = setUp({ toolOutputTokens: 600 });
    const versions = Object.fromEntries(rows.map(({ name }) => [name, '1.0.0']));
    const outputSchema = { versions: z.record(z.string(), z.string()), total: z.number() };
    const handler = () => ({ content: [], structuredContent: { versions, total: 3000 } });
    const { call } = await connect((server) =>
      server.registerTool('list', { outputSchema }, capMcpTool(context, handler)),
    );
    const { isError, content, structuredContent } = await call('list');
    expect(isError).toBeUndefined();
    expect(structuredContent).toMatchObject({ versions: { 'user 0': '1.0.0' }, total: 3000 });
    expect(tokensOf(content[0].text) + tokensOf(JSON.stringify(structuredContent))).toBeLessThanOrEqual(600);
    expect(JSON.parse(readFileSync(pathIn(content[0].text), 'utf8')).versions).toEqual(versions);
  });

  it('counts links: a few stay links, and many are shortened as text', async () => {
    const { context } = setUp({ toolOutputTokens: 300 });
    const links = rows.map(({ id, name }) => ({ type: 'resource_link' as const, uri: `user://${id}`, name }));
    const { call } = await connect((server) => {
      server.registerTool(
        'few',
        {},
        capMcpTool(context, () => ({ content: [text(BIG_LOG), links[0]!] })),
      );
      server.registerTool(
        'many',
        {},
        capMcpTool(context, () => ({ content: links })),
      );
    });
    const few = (await call('few')).content;
    expect(few).toEqual([text(expect.stringContaining(NEEDLE)), links[0]]);
    expect(tokensOf(few[0].text) + tokensOf(JSON.stringify(few[1]))).toBeLessThanOrEqual(300);
    const many = (await call('many')).content;
    expect(many).toEqual([text(expect.stringContaining('user://0'))]);
    expect(tokensOf(many[0].text)).toBeLessThanOrEqual(300);
    const saved = readFileSync(pathIn(many[0].text), 'utf8').split('\n');
    expect(saved.map((line) => JSON.parse(line))).toEqual(links);
  });

  it("caps another party's server from the client's side", async () => {
    const { context } = setUp();
    const { client } = await connect((server) =>
      server.registerTool('build', {}, () => ({ content: [text(BIG_LOG)] })),
    );
    const build = capMcpTool(context, () => client.callTool({ name: 'build' }), { maxTokens: 200 });
    expect(tokensOf(((await build()) as any).content[0].text)).toBeLessThanOrEqual(200);
  });
});
