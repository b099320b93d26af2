import { Catch, Injectable, UseFilters } from '@nestjs/common';
import { Args, Parent, Query, ResolveField, Resolver } from '@nestjs/graphql';
import { Bulkhead, BulkheadFullException, type BulkheadModuleOptions } from 'nestjs-bulkhead';
import { describe, expect, test } from 'vitest';
import { APOLLO, DRIVERS } from '../../support/graphql.js';
import { eventually, startApp, Work } from '../../support/nest.js';
import { range, Tally, tenantsIn } from './support.js';

const typeDefs = `
  type Item { guarded: Int, viaProvider: Int, withFallback: Int, sibling: Int, filtered: Int }
  type Query { items(count: Int): [Item] }`;

async function startOn(
  driver: (typeof DRIVERS)[number],
  run: (id: number) => Promise<unknown>,
  options: BulkheadModuleOptions = {},
  graphql = {},
) {
  @Catch(BulkheadFullException)
  class Filter {
    catch(error: BulkheadFullException) {
      return error.getStatus();
    }
  }
  @Injectable()
  class Desk {
    @Bulkhead('desk')
    async work(id: number) {
      return run(id);
    }
  }
  @Resolver('Item')
  class Items {
    constructor(private readonly desk: Desk) {}
    @Query('items')
    items(@Args('count') count: number) {
      return range(count).map((id) => ({ id }));
    }
    @ResolveField('guarded')
    @Bulkhead('desk')
    guarded(@Parent() { id }: { id: number }) {
      return run(id);
    }
    @ResolveField('viaProvider')
    viaProvider({ id }: { id: number }) {
      return this.desk.work(id);
    }
    @ResolveField('withFallback')
    @Bulkhead({ name: 'desk', fallback: () => -1 })
    withFallback(@Parent() { id }: { id: number }) {
      return run(id);
    }
    @ResolveField('sibling')
    @Bulkhead('other')
    sibling(@Parent() { id }: { id: number }) {
      return run(id);
    }
    @ResolveField('filtered')
    @UseFilters(new Filter())
    filtered() {
      return this.desk.work(0);
    }
  }
  const app = await startApp({
    options: { compartments: { desk: {}, other: {} }, ...options },
    ...driver.setup({ typeDefs, ...graphql }),
    providers: [Desk, Items],
  });
  const ask = (count: number, fields: string, headers = {}) =>
    app.send('POST /graphql', { body: { query: `{ items(count: ${count}) { ${fields} } }` }, headers });
  return { ...app, ask };
}

describe.each(DRIVERS)("one request's fields, on $name", (driver) => {
  const start = startOn.bind(null, driver);

  test.each<any[]>([
    ['guarded', 100],
    ['viaProvider', 100],
    ['withFallback', 100],
    // The size is a matter of the queue, which is the same on every driver.
    ...(driver === APOLLO
      ? [
          ['guarded', 10_000],
          ['viaProvider', 10_000],
        ]
      : []),
  ])('%s comes back whole for %i items', async (field, count) => {
    const tally = new Tally();
    const { ask } = await start((id) => tally.run(id));
    const { body } = await ask(count, field);
    expect(body.errors?.[0]).toBeUndefined();
    expect(body.data.items.map((item: any) => item[field])).toEqual(range(count));
    expect(tally.peak).toBeLessThanOrEqual(25);
  });

  test('wait for each other in a parent that their compartments share', async () => {
    const tally = new Tally();
    const child = { parent: 'top', maxConcurrentCalls: 1 };
    const { ask } = await start((id) => tally.run(id), {
      compartments: { top: { maxConcurrentCalls: 1 }, desk: child, other: child },
    });
    const { body } = await ask(20, 'guarded sibling');
    expect([body.errors, tally.ids.length, tally.peak]).toEqual([undefined, 40, 1]);
  });

  test.each(['guarded', 'viaProvider'])(
    '%s refuses another request, and stops when its client leaves',
    async (field) => {
      const work = new Work();
      const { ask, until } = await start((id) => work.run(id));
      const first = ask(100, field);
      await until('desk', { active: 25, queued: 75 });
      const { body } = await ask(2, field);
      expect(body.errors).toMatchObject(
        range(2).map(() => ({ extensions: { code: 'BULKHEAD_FULL', reason: 'full' } })),
      );
      first.leave();
      await until('desk', { queued: 0 });
      work.finishAll();
      await eventually(() => expect(work).toMatchObject({ started: 25, running: 0 }));
    },
  );

  test("a field's filter still catches the rejection of a provider", async () => {
    const { ask } = await start(
      async () => 1,
      { compartments: { desk: { maxConcurrentCalls: 0 }, other: {} } },
      { fieldResolverEnhancers: ['filters'] },
    );
    expect((await ask(1, 'filtered')).body).toEqual({ data: { items: [{ filtered: 503 }] } });
  });

  test('pass their tenant to providers', async () => {
    const classify = (context: any) => ({ partition: context.getArgByIndex(2).req.headers.tenant });
    const { app, ask } = await start(async () => 1, { classify });
    const tenants = tenantsIn(app, 'desk');
    await ask(2, 'viaProvider', { tenant: 'acme' });
    expect(tenants).toEqual(['acme', 'acme']);
  });
});
