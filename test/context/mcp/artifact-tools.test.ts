import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { InMemoryTransport } from '@modelcontextprotocol/sdk/inMemory.js';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { McpServer as McpServer2 } from '@modelcontextprotocol/server';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { McpController, McpStrategy, StreamableHttpTransport, Tool } from '@rekog/mcp-nest';
import {
  CapToolOutput,
  ContextBulkheadModule,
  FileArtifactStore,
  registerArtifactTools,
} from 'nestjs-bulkhead/context';
import { expect, it, onTestFinished } from 'vitest';
import { z } from 'zod';
import { BIG_LOG, NEEDLE, setUp, temporaryDirectory, tokensOf, word } from '../fixtures.js';

async function clientOn(transport: any) {
  const client = new Client({ name: 'test', version: '1' });
  await client.connect(transport);
  onTestFinished(() => client.close());
  return client;
}

it.each([
  [1, McpServer],
  [2, McpServer2],
])(
  'registerArtifactTools lets a client of a version %i server read and search, in its scope',
  async (_, Server) => {
    const { context } = setUp();
    const { artifactPath: path } = await context.capToolOutput(BIG_LOG, { scope: 'ann' });
    const server = new Server({ name: 'test', version: '1' });
    let user = 'ann';
    registerArtifactTools(server, context, { maxTokens: 200, scope: () => user });
    const [near, far] = InMemoryTransport.createLinkedPair();
    await server.connect(far as never);
    const client = await clientOn(near);
    const use = async (name: string, input: object) =>
      ((await client.callTool({ name, arguments: { path, ...input } })).content as any)[0].text;

    const { read_artifact, search_artifact } = context.artifactTools();
    expect((await client.listTools()).tools).toMatchObject([
      { name: 'read_artifact', inputSchema: read_artifact.jsonSchema },
      { name: 'search_artifact', inputSchema: search_artifact.jsonSchema },
    ]);
    expect(await use('search_artifact', { pattern: 'ledger' })).toBe(`2001: ${NEEDLE}\n[1 match.]`);
    const page = await use('read_artifact', { fromLine: 2001 });
    expect(page).toContain(NEEDLE);
    expect(context.status().tools.read_artifact).toMatchObject({ calls: 1, tokens: tokensOf(page) });
    expect(await use('read_artifact', { fromLine: 0 })).toContain('fromLine must be');
    user = 'bob';
    expect(await use('read_artifact', {})).toContain('no artifact');
  },
);

it('@CapToolOutput gives fewer rows for a tool of @rekog/mcp-nest with an outputSchema, above or below @Tool', async () => {
  const outputSchema = z.object({ rows: z.array(z.object({ id: z.number(), name: z.string() })) });
  const rows = (count: number) => ({
    rows: Array.from({ length: count }, (_, id) => ({ id, name: word(id) })),
  });

  @McpController()
  class Tools {
    @CapToolOutput()
    @Tool({ name: 'above', description: '', outputSchema })
    async above() {
      return rows(5000);
    }

    @Tool({ name: 'below', description: '', outputSchema })
    @CapToolOutput()
    async below() {
      return rows(5000);
    }

    @Tool({ name: 'few', description: '', outputSchema })
    @CapToolOutput()
    async few() {
      return rows(2);
    }
  }
  const artifacts = new FileArtifactStore({ directory: temporaryDirectory() });
  @Module({
    imports: [ContextBulkheadModule.forRoot({ artifacts, toolOutputTokens: 500 })],
    controllers: [Tools],
  })
  class App {}

  const strategy = new McpStrategy({
    name: 'test',
    version: '1',
    transports: [new StreamableHttpTransport()],
  });
  const app = await NestFactory.create(App, { logger: false, forceCloseConnections: true });
  onTestFinished(() => app.close());
  strategy.setHttpAdapter(app.getHttpAdapter());
  app.connectMicroservice({ strategy });
  await app.startAllMicroservices();
  await app.listen(0, '127.0.0.1');
  const client = await clientOn(new StreamableHTTPClientTransport(new URL('/mcp', await app.getUrl())));
  await client.listTools();

  for (const name of ['above', 'below']) {
    const { structuredContent, content, isError } = (await client.callTool({ name, arguments: {} })) as any;
    expect(isError).toBeFalsy();
    expect(structuredContent.rows.length).toBeGreaterThan(1);
    expect(structuredContent).toEqual(rows(structuredContent.rows.length));
    expect(content[0].text).toMatch(/5000.*Full output/s);
    expect(tokensOf(JSON.stringify(structuredContent) + content[0].text)).toBeLessThanOrEqual(500);
  }
  expect((await client.callTool({ name: 'few', arguments: {} })).structuredContent).toEqual(rows(2));
});
