import { chromium, type Browser, type Locator, type Page } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { program } from '../support/servers/index.mjs';
import { token } from './support.js';

export const textOf = (locator: Locator) => expect.poll(() => locator.innerText(), { timeout: 20_000 });
export const rowOf = (page: Page, name: string) =>
  page.locator('#compartments tr', { has: page.getByText(name, { exact: true }) });
export const focusOf = (page: Page) => page.locator(':focus').getAttribute('aria-label');
export const press = (page: Page, name: string) =>
  page.getByRole('button', { name, exact: true }).last().click();

/** Gives the function that opens a page, in one Chromium for the whole suite. */
export function useBrowser() {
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
  return async (url: string, { width = 1280, signIn = false } = {}) => {
    const page = await browser.newPage({ viewport: { width, height: 800 } });
    const problems: string[] = [];
    onTestFinished(async () => {
      await page.close();
      expect(problems).toEqual([]);
    });
    page.on('pageerror', (error) => problems.push(error.message));
    page.on('dialog', (dialog) => problems.push(dialog.message()));
    page.on('console', (line) => /Policy|Trusted/.test(line.text()) && problems.push(line.text()));
    page.on('request', (request) => {
      if (!request.url().startsWith(url) || request.url().includes(token)) problems.push(request.url());
    });
    await page.goto(url);
    if (signIn) {
      await page.getByLabel('Token').fill(token);
      await page.keyboard.press('Enter');
      await page.locator('main').waitFor();
    }
    return page;
  };
}
