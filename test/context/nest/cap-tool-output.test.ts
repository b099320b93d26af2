import { Injectable, Logger, Module, Scope, SetMetadata, type Provider } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { Bulkhead, BulkheadModule } from 'nestjs-bulkhead';
import {
  CapToolOutput,
  ContextBulkhead,
  ContextBulkheadModule,
  FileArtifactStore,
} from 'nestjs-bulkhead/context';
import { of } from 'rxjs';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { CONTEXT_BULKHEAD } from '../../../lib/nest/tokens.js';
import { deferred } from '../../support/async.js';
import { BIG_LOG, NEEDLE, pathIn, temporaryDirectory, tokensOf } from '../fixtures.js';

@Injectable()
class Tools {
  private readonly log = BIG_LOG;

  @SetMetadata('above', 1)
  @CapToolOutput()
  @SetMetadata('below', 2)
  async build() {
    return this.log;
  }

  @CapToolOutput({ tool: 'echo', maxTokens: 150, scope: (_: unknown, user?: string) => user })
  async echo(value: unknown, _user?: string): Promise<any> {
    if (value instanceof Error) throw value;
    return value;
  }
}

const options = (toolOutputTokens: number) => ({
  toolOutputTokens,
  artifacts: new FileArtifactStore({ directory: temporaryDirectory() }),
});

async function start(provider: Provider = Tools, root = ContextBulkheadModule.forRoot(options(300))) {
  @Module({ providers: [provider] })
  class FeatureModule {}
  const app = await (await Test.createTestingModule({ imports: [root, FeatureModule] }).compile()).init();
  onTestFinished(() => app.close());
  return { app, tools: await app.resolve(Tools), context: app.get(ContextBulkhead) };
}

describe('ContextBulkheadModule', () => {
  it('provides one ContextBulkhead, under its class and its token', async () => {
    const { app, context } = await start(Tools, ContextBulkheadModule.forRoot());
    expect(context).toBeInstanceOf(ContextBulkhead);
    expect(app.get(CONTEXT_BULKHEAD)).toBe(context);
  });

  it('takes its options from a factory or a class', async () => {
    class Config {
      createContextBulkheadOptions = () => options(120);
    }
    for (const source of [{ useFactory: async () => options(120) }, { useClass: Config }]) {
      const { tools } = await start(Tools, ContextBulkheadModule.forRootAsync(source));
      expect(tokensOf(await tools.build())).toBeLessThanOrEqual(120);
    }
  });

  it('stops start-up on a bad option', async () => {
    await expect(start(Tools, ContextBulkheadModule.forRoot(options(5)))).rejects.toThrow(
      'toolOutputTokens must be',
    );
  });
});

describe('@CapToolOutput', () => {
  @Injectable()
  class Subclass extends Tools {}

  it.each<[string, Provider]>([
    ['a class', Tools],
    ['a subclass', { provide: Tools, useClass: Subclass }],
    ['a request-scoped class', { provide: Tools, useClass: Tools, scope: Scope.REQUEST }],
    ['useFactory', { provide: Tools, useFactory: () => new Tools() }],
    ['a request-scoped useFactory', { provide: Tools, useFactory: () => new Tools(), scope: Scope.REQUEST }],
    ['useValue', { provide: Tools, useValue: new Tools() }],
  ])("caps a method of %s by its application's options", async (_, provider) => {
    const { tools, context } = await start(provider);
    const text = await tools.build();
    expect(text).toContain(NEEDLE);
    expect(tokensOf(text)).toBeLessThanOrEqual(300);
    expect(context.status().tools['Tools.build']).toMatchObject({ truncations: 1 });
  });

  it.each(['above', 'below'] as const)('works %s @Bulkhead', async (order) => {
    const log = deferred<string>();
    class Guarded {
      @CapToolOutput()
      @Bulkhead({ maxConcurrentCalls: 1 })
      async above() {
        return log.promise;
      }

      @Bulkhead({ maxConcurrentCalls: 1 })
      @CapToolOutput()
      async below() {
        return log.promise;
      }
    }
    const imports = [BulkheadModule.forRoot({}), ContextBulkheadModule.forRoot(options(200))];
    const app = await (await Test.createTestingModule({ imports, providers: [Guarded] }).compile()).init();
    onTestFinished(() => app.close());
    const first = app.get(Guarded)[order]();
    await expect(app.get(Guarded)[order]()).rejects.toMatchObject({ code: 'BULKHEAD_FULL' });
    log.resolve(BIG_LOG);
    expect(tokensOf(await first)).toBeLessThanOrEqual(200);
  });

  it('uses the application for an instance made with new', async () => {
    const { context } = await start();
    const path = pathIn(await new Tools().build());
    expect(await context.artifactTools().read_artifact.execute({ path })).toContain('compiled');
  });

  it('keeps two applications apart', async () => {
    const [first, second] = [await start(), await start()];
    await first.tools.echo('x');
    expect([first, second].map(({ context }) => context.status().totals.toolCalls)).toEqual([1, 0]);
  });

  it('returns a small result as it is, and saves a large one in the scope of the call', async () => {
    const { tools, context } = await start();
    const small = { rows: [1] };
    expect(await tools.echo(small)).toBe(small);
    const path = pathIn(await tools.echo(BIG_LOG, 'ann'));
    expect(await context.artifactTools({ scope: 'ann' }).read_artifact.execute({ path })).toContain(
      'compiled',
    );
  });

  it('caps what the method throws', async () => {
    const error = await (await start()).tools.echo(new Error(BIG_LOG)).catch((thrown) => thrown);
    expect(tokensOf(error.message)).toBeLessThanOrEqual(150);
  });

  it('keeps an MCP result one, and is not fooled by a page of rows', async () => {
    const { tools } = await start();
    const { content } = await tools.echo({ content: [{ type: 'text', text: BIG_LOG }] });
    expect(tokensOf(content[0].text)).toBeLessThanOrEqual(150);
    expect(tokensOf(await tools.echo({ content: [{ type: 'text', body: BIG_LOG }] }))).toBeLessThanOrEqual(
      150,
    );
  });

  it("keeps the method's name and metadata", () => {
    const build = Reflect.get(Tools.prototype, 'build');
    expect([build.name, Reflect.getMetadata('above', build), Reflect.getMetadata('below', build)]).toEqual([
      'build',
      1,
      2,
    ]);
  });

  it('works without the module, and warns once', async () => {
    const warn = vi.spyOn(Logger.prototype, 'warn').mockImplementation(() => {});
    onTestFinished(() => warn.mockRestore());
    const app = await Test.createTestingModule({ providers: [Tools] }).compile();
    app.useLogger(false);
    expect([await app.get(Tools).echo('a'), await new Tools().echo('b')]).toEqual(['a', 'b']);
    expect(warn.mock.calls).toEqual([[expect.stringContaining('ContextBulkheadModule.forRoot()')]]);
  });

  it('refuses a bad option and an Observable', async () => {
    const descriptor = { value: async () => '' };
    expect(() => CapToolOutput({ maxTokens: 1 })(Tools.prototype, 'run', descriptor)).toThrow(
      'on Tools.run: options.maxTokens',
    );
    await expect((await start()).tools.echo(of(1))).rejects.toThrow('cannot cap an Observable');
  });
});
