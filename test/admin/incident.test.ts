import { setTimeout as sleep } from 'node:timers/promises';
import { BulkheadRegistry } from 'nestjs-bulkhead';
import { RedisFleetStore, RedisLeaseStore } from 'nestjs-bulkhead/redis';
import type { Page } from 'playwright-core';
import { describe, expect, it, onTestFinished } from 'vitest';
import { connect, eventually } from '../redis/support.js';
import { available } from '../support/servers/index.mjs';
import { startRedis } from '../support/servers/redis.mjs';
import { focusOf, press, rowOf, textOf, useBrowser } from './browser.js';
import { startAdmin, token } from './support.js';

const TENANT = 'acme-industries-eu-west-7f3a9c1e5b2d4f60a8c7e9d1b3f5a7c9-production';
const SHOP = {
  store: { maxConcurrentCalls: 200 },
  orders: { parent: 'store' },
  reads: { parent: 'store', maxConcurrentCalls: 200, reservedCalls: 50 },
  billing: { maxConcurrentCalls: 100, reservedForCritical: 1 },
};

/** Without the marks that isolate a tenant's key. */
const headlineOf = (page: Page) =>
  expect.poll(async () => (await page.locator('#headline').innerText()).replace(/[\u2068\u2069]/g, ''), {
    timeout: 20_000,
  });
const tryMany = (compartment, calls: number, call = {}) =>
  Array.from({ length: calls }, () => compartment.tryAcquire(call));
const repeat = (action: () => unknown) => {
  const timer = setInterval(action, 50);
  onTestFinished(() => clearInterval(timer));
};

/** Texts that are cut or leave the screen, and controls that are too low for a finger. */
const misfitsOf = (page: Page) =>
  page.locator('body *:visible:not(.unseen, svg *, option)').evaluateAll((all) =>
    all
      .filter((each) => {
        const { right, height } = each.getBoundingClientRect();
        const isControl = each.matches('button, select, input:not([type=radio], [type=checkbox])');
        const isCut = !isControl && each.clientWidth > 0 && each.scrollWidth > each.clientWidth + 1;
        return right > 390 || isCut || (isControl && height < 44);
      })
      .map((each) => each.outerHTML.slice(0, 100)),
  );

describe.skipIf(!available('chromium'))('an incident on the admin page', { timeout: 60_000 }, () => {
  const open = useBrowser();

  it('shows each state, what stops a child, and each reason with its limit', async () => {
    const { registry, url } = await startAdmin(
      {},
      {
        ...SHOP,
        failing: { circuitBreaker: { minimumNumberOfCalls: 1, waitDurationInOpenState: '5m' } },
        behind: { parent: 'failing' },
        llm: { quota: { tokens: 3, per: '1h' } },
        watched: { mode: 'observe', maxConcurrentCalls: 1 },
        hooks: {},
        hook: { parent: 'hooks' },
        api: {
          maxConcurrentCalls: 99,
          partitions: { maxConcurrentCalls: 2, plans: { pro: { maxConcurrentCalls: 33 } } },
        },
      },
    );
    await expect(registry.get('failing').execute(() => Promise.reject(new Error('down')))).rejects.toThrow(
      'down',
    );
    registry.get('store').resize({ maxConcurrentCalls: 0 });
    registry.get('billing').resize({ maxConcurrentCalls: 1 });
    registry.get('hooks').pause('4m');
    tryMany(registry.get('api'), 40, { partition: 'acme', plan: 'pro' });
    for (const name of ['failing', 'llm', 'hooks', 'orders']) tryMany(registry.get(name), 5);
    repeat(() => registry.get('watched').tryAcquire());

    const page = await open(url, { width: 390 });
    await headlineOf(page).toBe('failing is failing, so its circuit is open.');
    for (const [name, text] of Object.entries({
      failing: /Circuit open[^]*5 while the circuit was open/,
      behind: /Held back: failing is failing/,
      store: /Stopped at 0 slots/,
      orders: /Held back: store is stopped at 0 slots[^]*5 over the limit of store/,
      reads: /Held back: store is stopped/,
      billing: /Only reserved slots left/,
      llm: /Quota spent[^]*2 over the quota of 3 per 60 min/,
      watched: /Observing, would refuse[^]*If enforced: \d+ over its limit of 1 slot/,
      hooks: /Paused · 4 min left[^]*5 during a pause/,
      hook: /Held back: hooks is paused/,
      api: /7 over a tenant's limit of 33 slots/,
    }))
      await textOf(rowOf(page, name)).toMatch(text);
    expect(await page.locator('#process').innerText()).toContain('read-only');
    expect(await page.locator('#summary .axis').innerText()).toMatch(/^(\d\d:\d\d:\d\d\s*){3}$/);
    expect(await misfitsOf(page)).toEqual([]);
  });

  it.skipIf(!available('redis'))('pauses and resumes a compartment in every process', async () => {
    const redis = await startRedis();
    onTestFinished(() => redis.stop());
    const stores = () => ({ fleetStore: new RedisFleetStore(connect(redis.port)) });
    const { url } = await startAdmin({ token }, SHOP, stores());
    const { registry: other } = await startAdmin({}, SHOP, stores());
    const page = await open(url, { width: 390, signIn: true });
    const openDialog = (name: string) => rowOf(page, name).getByRole('button').click();

    await openDialog('store');
    expect(await page.getByRole('button', { name: 'Resume' }).count()).toBe(0);
    expect(await misfitsOf(page)).toEqual([]);
    // With no length chosen, nothing is sent.
    await press(page, 'Pause');
    await page.getByLabel('Length of a pause').selectOption('5m');
    for (const key of ['Tab', 'Enter']) await page.keyboard.press(key);
    await textOf(page.locator('#notice')).toBe('store is paused for 5 min.');
    await eventually(() => expect(other.get('orders').status().pausedForMs).toBeGreaterThan(200_000));

    await openDialog('orders');
    await press(page, 'Resume');
    await textOf(page.locator('#notice')).toMatch(/^A parent keeps orders paused/);
    await openDialog('store');
    await press(page, 'Resume');
    await textOf(page.locator('#notice')).toBe('Ended the pause of store.');
    await eventually(() => expect(other.get('orders').tryAcquire()).toBeDefined());
  });

  it('does not promise that a pause stops a compartment that only observes', async () => {
    const { url } = await startAdmin({ token }, { api: { mode: 'observe' } });
    const page = await open(url, { signIn: true });
    await rowOf(page, 'api').getByRole('button').click();
    expect(await page.locator('#pause-scope').innerText()).toMatch(/calls still start/);
  });

  it('says what a resize would do, has a drastic one confirmed, and sends it once', async () => {
    const { registry, url } = await startAdmin({ token }, SHOP);
    const page = await open(url, { signIn: true });
    const dialog = page.getByRole('dialog');
    const posts: string[] = [];
    await page.route('**/resize', async (route) => {
      posts.push(route.request().postData()!);
      await sleep(300);
      await route.continue();
    });
    for (const [name, slots, text] of [
      ['store', '50', /stops ordinary calls to orders: the 50 reserved/],
      ['billing', '1', /stops ordinary calls to billing/],
      ['store', '0', /stops store, orders, and reads/],
      ['orders', '1000000000', /drastic[^]*More than 150 is pointless: its parent store/],
      ['orders', '99999999999999999999', /too large/],
    ] as const) {
      await page.keyboard.press('Escape');
      await press(page, `Resize ${name}`);
      await page.keyboard.type(`${slots}\n`);
      expect(await dialog.innerText()).toMatch(text);
    }
    expect(posts).toEqual([]);

    await dialog.getByLabel('Slots').fill('0');
    await dialog.getByLabel('Yes, I mean it').check();
    await dialog.getByRole('button', { name: 'Resize' }).dblclick();
    await page.keyboard.press('Enter');
    await textOf(page.locator('#notice')).toBe('Resized orders from 25 to 0.');
    expect([posts.length, registry.status().orders!.limit]).toEqual([1, 0]);
  });

  it.each([
    ['the tenant that holds the slots, not the one that calls most', 0, ', mostly because of tenant “slow”'],
    ['no tenant for calls that have none', 20_000, ''],
  ])('blames %s', async (_, keyless, blame) => {
    const { registry, url } = await startAdmin({}, { api: { maxConcurrentCalls: 2 } });
    const api = registry.get('api');
    for (let call = 0; call < keyless; call++) api.tryAcquire()!.release();
    if (keyless === 0)
      for (let call = 0; call < 50; call++) api.tryAcquire({ partition: 'quick' })!.release();
    tryMany(api, 2, { partition: 'slow' });
    repeat(() => api.tryAcquire({ partition: 'quick' }));
    const page = await open(url);
    await headlineOf(page).toBe(`api is full${blame}.`);
    await textOf(page.locator('#tenants tbody')).toMatch(/^quick/);
    await page.getByLabel('By slot time').check();
    expect(await page.locator('#tenants tbody').innerText()).toMatch(/^slow/);
  });

  it.skipIf(!available('redis'))(
    'throttles a tenant in a whole fleet from a phone, by keyboard',
    async () => {
      const redis = await startRedis();
      onTestFinished(() => redis.stop());
      const compartments = {
        api: { maxConcurrentCalls: 10 },
        payment: { cluster: { maxConcurrentCalls: 5, onUnavailable: 'reject' as const } },
      };
      const stores = (client = connect(redis.port)) => ({
        fleetStore: new RedisFleetStore(client),
        leaseStore: new RedisLeaseStore(client),
      });
      const { registry, url } = await startAdmin({ token }, compartments, stores());
      const flooded = [1, 2].map(
        () => new BulkheadRegistry({ compartments, shutdownTimeout: 0, ...stores() }),
      );
      const running = [0, 0];
      for (const [index, each] of flooded.entries()) {
        onTestFinished(() => each.close());
        const work = async () => {
          running[index]!++;
          await sleep(200);
          running[index]!--;
        };
        repeat(() => {
          for (let call = 0; call < 15; call++)
            each
              .get('api')
              .execute(work, { partition: TENANT })
              .catch(() => {});
        });
      }
      await registry.get('api').execute(() => {}, { partition: 'quiet' });

      const page = await open(url, { width: 390, signIn: true });
      await headlineOf(page).toBe(`api is full, mostly because of tenant “${TENANT}”.`);
      await textOf(page.locator('#summary')).toMatch(/Since \d\d:\d\d:\d\d .* in 2 of 3 processes/);
      expect(await misfitsOf(page)).toEqual([]);

      await page.locator('#picker').focus();
      await page.keyboard.press('Tab');
      expect(await focusOf(page)).toBe(`Throttle tenant ${TENANT} in api`);
      await page.keyboard.press('Enter');
      expect(await misfitsOf(page)).toEqual([]);
      await page.keyboard.type('2');
      for (const key of ['Tab', 'ArrowUp', 'Tab']) await page.keyboard.press(key);
      await page.keyboard.type('ticket 42\n');
      await textOf(page.locator('#overrides')).toMatch(/limited to 2 slots\s+ticket 42[^]*in 15 min/);
      await headlineOf(page).toBe(`Tenant “${TENANT}” is over its limit in api.`);
      await eventually(() => expect(running).toEqual([2, 2]));

      await page.getByRole('searchbox').fill('7F3A');
      expect(await page.locator('tbody tr:visible th bdi').allInnerTexts()).toEqual([TENANT, 'api']);
      await press(page, `Block ${TENANT} in api`);
      await press(page, 'Block');
      await textOf(page.locator('#overrides')).toMatch(/blocked\s+ticket 42/);
      await eventually(() => expect(running).toEqual([0, 0]));
      await page.getByRole('button', { name: /^Undo/ }).click();
      await eventually(() => expect(running).toEqual([10, 10]));

      await page.getByRole('searchbox').fill('');
      await press(page, 'Resize api');
      await page.getByRole('dialog').getByLabel('Slots').fill('12');
      await press(page, 'Resize');
      await eventually(() => expect(running).toEqual([12, 12]));
      await page.locator('#picker').selectOption(registry.fleet.processId);
      await textOf(rowOf(page, 'api')).toMatch(/Available[^]*0 \/ 12/);

      await redis.stop();
      repeat(() =>
        registry
          .get('payment')
          .execute(() => {})
          .catch(() => {}),
      );
      await textOf(page.locator('#notices')).toContain('The fleet store is unavailable');
      await textOf(rowOf(page, 'payment')).toMatch(/Lease store down[^]*while the lease store was down/);
      await page.getByRole('button', { name: /^Undo/ }).click();
      await textOf(page.locator('#notice')).toMatch(/fleet store/i);
      expect(registry.status().api!.limit).toBe(12);
    },
  );
});
