import { Controller, Get } from '@nestjs/common';
import { Bulkhead, BulkheadRegistry } from 'nestjs-bulkhead';
import { BulkheadAdminModule, BulkheadAdminServer } from 'nestjs-bulkhead/admin';
import { ContextBulkhead } from 'nestjs-bulkhead/context';
import { chromium, type Browser, type Locator, type Page } from 'playwright-core';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { floodWithCpu } from '../support/cpu.js';
import { startApp, Work } from '../support/nest.js';
import { available, program } from '../support/servers/index.mjs';
import { startAdmin, token } from './support.js';

const MARKUP = '<img src=x onerror=alert(1)>';

const textOf = (locator: Locator) => expect.poll(() => locator.innerText(), { timeout: 20_000 });
const rowOf = (page: Page, name: string) =>
  page.locator('tr', { has: page.getByText(name, { exact: true }) });
const focusOf = (page: Page) => page.locator(':focus').getAttribute('aria-label');

describe.skipIf(!available('chromium'))('the admin page in Chromium', { timeout: 60_000 }, () => {
  let browser: Browser;
  beforeAll(async () => {
    const args = [
      '--disable-gpu',
      '--disable-quic',
      '--disable-background-networking',
      '--disable-component-update',
    ];
    browser = await chromium.launch({ executablePath: program('chromium'), args });
  });
  afterAll(() => browser.close());

  /** `problems` collects script errors, breaches of the page's policy, alerts, and requests to anywhere else. */
  async function open(url: string, width = 1280) {
    const page = await browser.newPage({ viewport: { width, height: 800 } });
    onTestFinished(() => page.close());
    const problems: string[] = [];
    page.on('pageerror', (error) => problems.push(error.message));
    page.on('dialog', (dialog) => problems.push(dialog.message()));
    page.on('console', (line) => /Policy|Trusted/.test(line.text()) && problems.push(line.text()));
    page.on('request', (request) => {
      if (!request.url().startsWith(url) || request.url().includes(token)) problems.push(request.url());
    });
    await page.goto(url);
    return { page, problems };
  }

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
    const { page, problems } = await open(app.get(BulkheadAdminServer).url!);
    await textOf(page.locator('#connection')).toContain('Locked');
    await page.keyboard.type(`${token}\n`);
    const row = rowOf(page, 'payments').first();
    await textOf(row).toMatch(/Available[^]*0 \/ 2/);

    for (let call = 0; call < 25; call++) void send('GET /');
    await textOf(row).toMatch(/Saturated[^]*2 \/ 2\s+3\s[^]*20 full/);
    expect(await page.locator('main').innerText()).not.toMatch(/CPU|Event loop/);
    expect(await page.title()).toBe('1 compartment needs attention · Bulkheads');

    await page.keyboard.press('/');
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
    expect(problems).toEqual([]);
    work.finishAll();
  });

  it('names the compartment that burns the CPU, and advises workers in place of slots', async () => {
    const { app } = await startApp({
      options: { eventLoop: true, compartments: { reports: {}, search: {} } },
      imports: [BulkheadAdminModule.forRoot({ port: 0 })],
    });
    const { page, problems } = await open(app.get(BulkheadAdminServer).url!);
    floodWithCpu(app.get(BulkheadRegistry).get('reports'));
    const row = rowOf(page, 'reports').first();
    await textOf(row).toMatch(
      /Held back for CPU[^]*\d% CPU · [\d.]+ ms a call[^]*event-loop-busy[^]*Use workers/,
    );
    await textOf(page.locator('#event-loop')).toMatch(/^Event loop \d+% busy · .* late$/);
    await textOf(rowOf(page, 'search').first()).toContain('Available');
    await row.getByRole('button').click();
    await textOf(page.getByRole('dialog')).toMatch(/% CPU[^]*bound by CPU[^]*worker threads/);
    expect(problems).toEqual([]);
  });

  it('shows the names of tenants, compartments, agents and tools as text', async () => {
    const context = new ContextBulkhead({ countTokens: (text) => text.length });
    await context.capToolOutput('four', { tool: MARKUP });
    await context.agent(MARKUP, { budgetTokens: 9000 }).add({ role: 'user', content: 'hello' });
    const { registry, url } = await startAdmin(
      { context },
      { [MARKUP]: { partitions: { maxConcurrentCalls: 1 } } },
    );
    registry.create('__proto__', { parent: MARKUP });
    await registry.get(MARKUP).acquire({ partition: MARKUP });
    const { page, problems } = await open(url);
    await textOf(page.locator('#compartments li bdi')).toBe(MARKUP);
    expect(await page.locator('tbody th bdi').allInnerTexts()).toEqual([MARKUP, '__proto__', MARKUP, MARKUP]);
    expect(await page.locator('#agents').innerText()).toContain('/ 9,000');

    await page.getByRole('button', { name: `Details ${MARKUP}` }).click();
    await textOf(page.getByRole('dialog')).toContain('This page is read-only.');
    expect(await page.locator('dialog h2, dialog bdi').allInnerTexts()).toEqual([MARKUP, MARKUP]);
    expect(await page.locator('main img, dialog img').count()).toBe(0);
    expect(problems).toEqual([]);
  });

  it('says when its figures are old, and recovers by itself', async () => {
    const { registry, admin, url, port } = await startAdmin();
    const { page } = await open(url);
    await textOf(page.locator('#connection')).toContain('Live');
    await admin.close();
    await textOf(page.locator('#connection')).toMatch(/No answer\. These figures are .+ old\./);
    const restarted = new BulkheadAdminServer(registry, { port });
    onTestFinished(() => restarted.close());
    await restarted.listen();
    await textOf(page.locator('#connection')).toContain('Live');
    expect(await page.locator('#connection').textContent()).not.toContain('old');
  });

  it('asks for the token, and keeps it over a reload', async () => {
    const { page, problems } = await open((await startAdmin({ token })).url);
    await textOf(page.locator('#connection')).toContain('Locked');
    await page.keyboard.type('not-the-token\n');
    await textOf(page.locator('#sign-in')).toContain('The token is wrong.');
    await page.keyboard.type(`${token}\n`);
    await textOf(page.locator('main')).toContain('payments');
    await page.reload();
    await textOf(page.locator('#connection')).toContain('Live');
    expect(problems).toEqual([]);
  });

  it('filters 200 compartments, keeps each under its parent, and fits a phone', async () => {
    const { registry, url } = await startAdmin({}, { server: {}, other: {} });
    for (let route = 0; route < 200; route++)
      registry.create(`GET /${'long'.repeat(20)}/${route}`, { parent: 'server' });
    const { page } = await open(url, 360);
    await textOf(page.locator('#totals')).toContain('202 in all');
    const shown = () => page.locator('tbody tr:not([hidden]) th bdi').allTextContents();
    expect((await shown()).at(-1)).toBe('other');
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBeLessThanOrEqual(360);
    await page.keyboard.type('/G/199');
    expect(await shown()).toEqual(['server', expect.stringMatching(/199$/)]);
  });
});
