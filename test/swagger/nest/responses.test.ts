import { All, Controller, Get, Module, Post, Version, VERSION_NEUTRAL, VersioningType } from '@nestjs/common';
import { RouterModule } from '@nestjs/core';
import { ApiOperation, ApiResponse, DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { Bulkhead, SkipBulkhead } from 'nestjs-bulkhead';
import { addBulkheadResponses } from 'nestjs-bulkhead/swagger';
import { testBulkheads } from 'nestjs-bulkhead/testing';
import { describe, expect, it } from 'vitest';
import { PLATFORMS, startApp, type Setup } from '../../support/nest.js';

async function documentOf(setup: Setup, documentOptions = {}, options?) {
  const started = await startApp(setup);
  const plain = SwaggerModule.createDocument(started.app, new DocumentBuilder().build(), documentOptions);
  const document: any = addBulkheadResponses(started.app, plain, options);
  const statuses = Object.fromEntries(
    Object.entries<object>(document.paths).flatMap(([path, item]) =>
      Object.entries(item).map(([verb, { responses }]) => [`${verb} ${path}`, Object.keys(responses).join()]),
    ),
  );
  return { ...started, document, statuses };
}

const fallback = () => 'stand-in';

@Controller()
class Shop {
  @Get('free') free() {}
  @Get('plain') @Bulkhead() plain() {}
  @Get('tenants') @Bulkhead({ partitions: { maxConcurrentCalls: 1 } }) tenants() {}
  @Get('slow') @Bulkhead({ maxCallDuration: 1 }) slow() {
    return new Promise(() => {});
  }
  @Get('child') @Bulkhead({ parent: 'Shop.tenants' }) child() {}
  @Get('untimed') @Bulkhead({ parent: 'Shop.slow' }) untimed() {}
  @Get('stacked') @Bulkhead({ name: 'outer', fallback }) @Bulkhead('Shop.tenants') stacked() {}
  @Get('cached') @Bulkhead({ fallback }) cached() {}
  @Get('stale') @Bulkhead({ fallback, fallbackStatus: 203 }) stale() {}
  @Post('order') @Bulkhead({ fallback }) order() {}
  @Get('own')
  @Bulkhead({ maxCallDuration: '1s' })
  @ApiResponse({ status: 503, description: 'Mine' })
  own() {}
}

describe('statuses', () => {
  it('are those that each route can answer', async () => {
    const { statuses, document } = await documentOf({ controllers: [Shop] });
    expect(statuses).toEqual({
      'get /free': '200',
      'get /plain': '200,503',
      'get /tenants': '200,429,503',
      'get /slow': '200,503,504',
      'get /child': '200,429,503',
      'get /untimed': '200,503',
      'get /stacked': '200,429,503',
      'get /cached': '200',
      'get /stale': '200,203',
      'post /order': '201,503',
      'get /own': '503,504',
    });
    expect(document.paths['/own'].get.responses[503]).toEqual({ description: 'Mine' });
    expect(document.paths['/order'].post.responses[503].content).toBeUndefined();
  });

  it('describe the real answers', async () => {
    const { app, send, document } = await documentOf({ controllers: [Shop] });
    const bulkheads = testBulkheads(app);
    for (const name of ['plain', 'order', 'stale', 'cached']) bulkheads.force(`Shop.${name}`);
    bulkheads.force('Shop.tenants', 'partition-full');
    for (const route of [
      'GET /plain',
      'GET /tenants',
      'GET /slow',
      'POST /order',
      'GET /stale',
      'GET /cached',
    ]) {
      const [verb, path] = route.toLowerCase().split(' ');
      const { status, headers, body } = await send(route);
      const response = document.paths[path!][verb!].responses[status];
      expect('Retry-After' in (response.headers ?? {})).toBe('retry-after' in headers);
      if (body === 'stand-in') continue;
      const name = response.content['application/json'].schema.$ref.split('/').at(-1);
      const { properties } = document.components.schemas[name];
      expect(Object.keys(body).sort()).toEqual(Object.keys(properties).sort());
      expect(properties.code.enum).toEqual([body.code]);
    }
  });

  it('include what classify can cause, if asked', async () => {
    const { statuses, document } = await documentOf(
      { controllers: [Shop] },
      {},
      { reasons: ['deadline-exceeded', 'too-large'] },
    );
    expect(statuses).toMatchObject({ 'get /free': '200', 'get /cached': '200,413,504' });
    expect(document.paths['/slow'].get.responses[504].content['application/json'].schema.oneOf).toHaveLength(
      2,
    );
  });

  it('follow endpoints, and do not change on a second call', async () => {
    @Controller('a')
    class Routes {
      @Get('any') any() {}
      @Get('off') @Bulkhead() off() {}
      @Get('skipped') @SkipBulkhead() skipped() {}
      @Get(':id') one() {}
    }
    const endpoints = { '*': {}, 'GET /a/off': false as const, 'GET /a/:id': { maxCallDuration: 100 } };
    const { app, statuses, document } = await documentOf({ controllers: [Routes], options: { endpoints } });
    expect(statuses).toEqual({
      'get /a/any': '200,503',
      'get /a/off': '200',
      'get /a/skipped': '200',
      'get /a/{id}': '200,503,504',
    });
    expect(addBulkheadResponses(app, structuredClone(document))).toEqual(document);
    expect(() => addBulkheadResponses(app, (() => document) as never)).toThrow(/createDocument returned/);
  });

  it.each([
    [{ partitions: { quota: { tokens: 1, per: '1s' } } }, '200,429,503'],
    [{ partitions: { plans: { pro: { maxConcurrentCalls: 2 } } } }, '200,429,503'],
    [{ quota: { tokens: 1, per: '1s' }, circuitBreaker: true, obeyRetryAfter: true }, '200,503'],
    [{ cluster: { quotaPerPartition: { tokens: 1, per: '1s' }, onUnavailable: 'reject' } }, '200,429,503'],
    [{ cluster: { maxConcurrentCalls: 5, onUnavailable: 'reject' } }, '200,503'],
    [
      { cluster: { maxConcurrentCalls: 5, maxConcurrentCallsPerPartition: 1, onUnavailable: 'reject' } },
      '200,429,503',
    ],
  ])('of %j are %s', async (limits: any, expected) => {
    @Controller()
    class Route {
      @Get() @Bulkhead(limits) get() {}
    }
    const leaseStore: any = { acquire() {}, ping() {}, keepsQuotas: true };
    const { statuses } = await documentOf({ controllers: [Route], options: { leaseStore } });
    expect(statuses['get /']).toBe(expected);
  });

  it('need no BulkheadModule', async () => {
    const { statuses } = await documentOf({ controllers: [Shop], options: null });
    expect(statuses['get /plain']).toBe('200,503');
  });
});

describe('paths', () => {
  it.each([false, true])(
    'have prefixes and versions (ignoreGlobalPrefix: %s)',
    async (ignoreGlobalPrefix) => {
      @Controller(['cats', 'kittens'])
      class Cats {
        @Get() old() {}
        @Get() @Version(['2', VERSION_NEUTRAL]) @Bulkhead() @ApiOperation({ operationId: 'list' }) list() {}
      }
      @Controller({ version: VERSION_NEUTRAL })
      class Root {
        @Get() @Bulkhead() home() {}
        @Get('ping') @Bulkhead() ping() {}
      }
      @Module({ controllers: [Cats] })
      class Pets {}
      const { statuses } = await documentOf(
        {
          imports: [Pets, RouterModule.register([{ path: 'pets', module: Pets }])],
          controllers: [Root],
          configure: (app) =>
            app
              .setGlobalPrefix('api', { exclude: ['ping'] })
              .enableVersioning({ type: VersioningType.URI, defaultVersion: '1' }),
        },
        { ignoreGlobalPrefix, operationIdFactory: (_controller, method) => method },
      );
      const prefix = ignoreGlobalPrefix ? '' : '/api';
      expect(statuses).toMatchObject({
        [`get ${prefix || '/'}`]: '200,503',
        'get /ping': '200,503',
        [`get ${prefix}/v1/pets/cats`]: '200',
        [`get ${prefix}/v2/pets/cats`]: '200,503',
        [`get ${prefix}/pets/cats`]: '200,503',
      });
    },
  );

  it('tell apart handlers that differ only in a header', async () => {
    @Controller({ path: 'cats', version: '1' })
    class Old {
      @Get() @Bulkhead() list() {}
    }
    @Controller({ path: 'cats', version: '2' })
    class New {
      @Get() list() {}
    }
    @Module({ controllers: [Old] })
    class V1 {}
    @Module({ controllers: [New] })
    class V2 {}
    const configure = (app) => app.enableVersioning({ type: VersioningType.HEADER, header: 'version' });
    const of = async (module) =>
      (await documentOf({ imports: [V1, V2], configure }, { include: [module] })).statuses;
    expect([await of(V1), await of(V2)]).toEqual([{ 'get /cats': '200,503' }, { 'get /cats': '200' }]);
  });

  it.each(PLATFORMS)('may have parameters, wildcards and colons, on %s', async (platform) => {
    const paths = {
      express: ['a/:from-:to', 'b/*rest', 'c/{*rest}', 'd{/:id}', 'e/*', 'f/:id\\:cancel', '/g/'],
      fastify: ['a/:from-:to', 'b/*', 'c/:id(^\\d+)', 'f/:id::cancel'],
    }[platform];
    @Controller()
    @Bulkhead('odd')
    class Odd {
      @Get(paths) get() {}
      @All('all') all() {}
    }
    const { statuses } = await documentOf({ platform, controllers: [Odd] });
    expect(Object.keys(statuses).length).toBeGreaterThan(paths.length + 6);
    expect(Object.keys(statuses).filter((route) => !statuses[route].includes('503'))).toEqual([]);
  });
});
