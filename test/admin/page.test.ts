import { Controller, Get } from '@nestjs/common';
import { Bulkhead, BulkheadRegistry } from 'nestjs-bulkhead';
import { BulkheadAdminModule, BulkheadAdminServer } from 'nestjs-bulkhead/admin';
import { ContextBulkhead } from 'nestjs-bulkhead/context';
import { describe, expect, it } from 'vitest';
import { floodWithCpu } from '../support/cpu.js';
import { startApp, Work } from '../support/nest.js';
import { available } from '../support/servers/index.mjs';
import { focusOf, press, rowOf, textOf, useBrowser } from './browser.js';
import { startAdmin, token } from './support.js';

const MARKUP = '<img src=x onerror=alert(1)>';

describe.skipIf(!available('chromium'))('the admin page in Chromium', { timeout: 60_000 }, () => {
  const open = useBrowser();

  it('follows a flood, and a resize made by keyboard alone lets the waiters in', async () => {
    const work = new Work();
    @Controller()
    class Payments {
      @Get()
      @Bulkhead({ name: 'payments', maxConcurrentCalls: 2, maxQueuedCalls: 3, maxWaitDuration: '5m' })
      pay() {
        return work.run();
      }
    }
    const { app, send } = await startApp({
      controllers: [Payments],
      imports: [BulkheadAdminModule.forRoot({ port: 0, token })],
    });
    const page = await open(app.get(BulkheadAdminServer).url!);
    await textOf(page.locator('#connection')).toContain('Locked');
    await page.keyboard.type(`${token}\n`);
    const row = rowOf(page, 'payments');
    await textOf(row).toMatch(/Available[^]*0 \/ 2/);

    for (let call = 0; call < 25; call++) void send('GET /');
    await textOf(row).toMatch(/Saturated[^]*2 \/ 2\s+3\s[^]*20 over its limit of 2 slots/);
    expect(await page.locator('main').innerText()).not.toMatch(/CPU|Event loop/);
    expect(await page.title()).toBe('payments is full. · Bulkheads');

    await page.keyboard.press('/');
    await page.keyboard.press('Tab');
    await page.keyboard.press('Tab');
    expect(await focusOf(page)).toBe('Resize payments');
    await page.keyboard.press('Enter');
    await page.keyboard.type('1');
    void send('GET /');
    await textOf(page.getByRole('dialog')).toContain('21 refused');
    expect(work.running).toBe(2);

    await page.keyboard.type('0\n');
    await work.reaches(5);
    await textOf(page.locator('#notice')).toBe('Resized payments from 2 to 10.');
    await textOf(row).toMatch(/5 \/ 10\s+resized from 2/);
    expect(await focusOf(page)).toBe('Resize payments');
    work.finishAll();
  });

  it('names the compartment that burns the CPU, and advises workers in place of slots', async () => {
    const { app } = await startApp({
      options: { eventLoop: true, compartments: { reports: {}, search: {} } },
      imports: [BulkheadAdminModule.forRoot({ port: 0 })],
    });
    const page = await open(app.get(BulkheadAdminServer).url!);
    floodWithCpu(app.get(BulkheadRegistry).get('reports'));
    const row = rowOf(page, 'reports');
    await textOf(page.locator('#headline')).toBe('reports uses too much CPU and is held back.');
    await textOf(row).toMatch(
      /Held back for CPU[^]*\d% CPU · [\d.]+ ms a call · Use workers[^]*over its share of the CPU/,
    );
    await textOf(page.locator('#event-loop')).toMatch(/^Event loop \d+% busy · .* late$/);
    expect(await rowOf(page, 'search').innerText()).toContain('Available');
    await row.getByRole('button').click();
    await textOf(page.getByRole('dialog')).toMatch(/% CPU[^]*bound by CPU[^]*worker threads/);
  });

  it('shows the notes, and the names of tenants, compartments, agents and tools, as text', async () => {
    const context = new ContextBulkhead({ countTokens: (text) => text.length });
    await context.capToolOutput('four', { tool: MARKUP });
    await context.agent(MARKUP, { budgetTokens: 9000 }).add({ role: 'user', content: 'hello' });
    const { registry, url } = await startAdmin(
      { context },
      { [MARKUP]: { partitions: { maxConcurrentCalls: 1 } } },
    );
    registry.create('__proto__', { parent: MARKUP });
    await registry.get(MARKUP).acquire({ partition: MARKUP });
    await registry.fleet.override(MARKUP, { maxConcurrentCalls: 2 }, { partition: MARKUP, note: MARKUP });
    const page = await open(url);
    await textOf(page.locator('#overrides li p').first()).toBe(MARKUP);
    const names = [MARKUP, MARKUP, '__proto__', MARKUP, MARKUP];
    expect(await page.locator('tbody th bdi').allInnerTexts()).toEqual(names);
    expect(await page.getByRole('button', { name: /Throttle|Block|Undo/ }).count()).toBe(0);
    expect(await page.locator('#agents').innerText()).toContain('/ 9,000');

    await press(page, `Details ${MARKUP}`);
    await textOf(page.getByRole('dialog')).toContain('This page is read-only.');
    expect((await page.getByRole('dialog').innerText()).split(MARKUP)).toHaveLength(3);
    expect(await page.locator('main img, dialog img').count()).toBe(0);
  });

  it('says when its figures are old, and what a restart has lost', async () => {
    const { registry, admin, url, port } = await startAdmin();
    registry.get('payments').resize({ maxConcurrentCalls: 7 });
    await registry.fleet.override('payments', { maxConcurrentCalls: 1 }, { partition: 'acme' });
    const page = await open(url);
    await textOf(page.locator('#connection')).toContain('Live');
    await admin.close();
    await textOf(page.locator('#connection')).toMatch(/No answer\. These figures are .+ old\./);
    await startAdmin({ port });
    await textOf(page.locator('#connection')).toContain('Live');
    expect(await page.locator('#connection').textContent()).not.toContain('old');
    await textOf(page.locator('#notices')).toMatch(
      /restarted at \d\d:\d\d:\d\d[^]*1 override ended[^]*resize of payments to 7 is lost/,
    );
    await press(page, 'Dismiss');
    expect(await page.locator('#notices').isHidden()).toBe(true);
  });

  it('asks for the token, and keeps it over a reload', async () => {
    const page = await open((await startAdmin({ token })).url);
    await textOf(page.locator('#connection')).toContain('Locked');
    await page.keyboard.type('not-the-token\n');
    await textOf(page.locator('#sign-in')).toContain('The token is wrong.');
    expect(await page.locator('main').isHidden()).toBe(true);
    await page.keyboard.type(`${token}\n`);
    await textOf(page.locator('main')).toContain('payments');
    await page.reload();
    await textOf(page.locator('#connection')).toContain('Live');
  });

  it('sorts the tools, and draws them to one scale', async () => {
    const context = new ContextBulkhead({ countTokens: (text) => text.length });
    for (const size of [100, 400, 200]) await context.capToolOutput('x'.repeat(size), { tool: `t${size}` });
    const page = await open((await startAdmin({ context })).url);
    await textOf(page.locator('#tools')).toMatch(/t400[^]*t200[^]*t100/);
    const fills = await page
      .locator('#tools .meter')
      .evaluateAll((all) => all.map(({ style }) => style.cssText));
    expect(fills).toEqual(['--fill: 1;', '--fill: 0.5;', '--fill: 0.25;']);
  });

  it('filters 200 compartments, keeps each under its parent, and fits a phone', async () => {
    const { registry, url } = await startAdmin({}, { server: {}, other: {} });
    for (let route = 0; route < 200; route++)
      registry.create(`GET /${'long'.repeat(20)}/${route}`, { parent: 'server' });
    const page = await open(url, { width: 360 });
    await textOf(page.locator('#totals')).toContain('202 compartments');
    const shown = () => page.locator('#compartments tr:not([hidden]) th bdi').allTextContents();
    expect((await shown()).at(-1)).toBe('other');
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBeLessThanOrEqual(360);
    await page.keyboard.type('/G/199');
    expect(await shown()).toEqual(['server', expect.stringMatching(/199$/)]);
  });
});
