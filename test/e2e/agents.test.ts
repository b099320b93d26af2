import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { NestFactory } from '@nestjs/core';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { AgentsModule } from '../../sample-app/src/agents/agents.module.js';
import { PLAN } from '../../sample-app/src/agents/orchestrator.service.js';
import { temporaryDirectory, tokensOf } from '../context/fixtures.js';

async function startApp(directory = temporaryDirectory()) {
  vi.stubEnv('ARTIFACTS_DIRECTORY', directory);
  const app = await NestFactory.create(AgentsModule, { logger: false });
  onTestFinished(() => app.close().finally(() => vi.unstubAllEnvs()));
  await app.listen(0, '127.0.0.1');
  const url = await app.getUrl();
  return async (method: string, path: string) =>
    (await fetch(`${url}/agents/${path}`, { method })).json() as any;
}

describe("the sample's agents", () => {
  it('turn a real log of 200 failures into a short report of its three causes, and keep the plan', async () => {
    const send = await startApp();
    const { reports, context } = await send('POST', 'investigations');

    const log = readFileSync(reports.tests.artifactPath, 'utf8');
    expect(log).toContain('# fail 200');
    expect(tokensOf(log)).toBeGreaterThan(35_000);
    expect(reports.tests.keyFinding).toMatch(
      /^131x discount gives .*; 65x .*'rate'.*; 4x Invalid currency code/,
    );
    expect(tokensOf(JSON.stringify(reports.tests))).toBeLessThan(100);
    expect(reports.code.keyFinding).toMatch(/taxCents.*formatPrice/);
    expect(reports.docs.keyFinding).toContain('nearest cent');
    expect(context.messages[0].content).toBe(PLAN);
    expect(tokensOf(JSON.stringify(context.messages))).toBeLessThan(500);

    const status = await send('GET', 'status');
    expect(status.tools.run_tests).toMatchObject({ calls: 1, truncations: 1 });
  });

  it('suspend the orchestrator on an escalation, and another instance resumes it with no sub-agent run twice', async () => {
    const directory = temporaryDirectory();
    const [first, second] = [await startApp(directory), await startApp(directory)];
    const { report, resumeId } = await first('POST', 'investigations?budgetTokens=200');
    expect(report.status).toBe('blocked');

    const resumed = await second('POST', `investigations/${resumeId}/resume?grantTokens=1000`);
    expect(resumed).toMatchObject({ report: { status: 'ok' }, context: { budgetTokens: 1200 } });
    expect(resumed.reports.code.keyFinding).toMatch(/taxCents/);
    const statuses = [await first('GET', 'status'), await second('GET', 'status')];
    for (const name of ['tests', 'code', 'docs'])
      expect(statuses.flatMap(({ agents }) => agents[name]?.started ?? [])).toEqual([1]);
    expect((await second('POST', 'investigations/unknown/resume')).statusCode).toBe(404);
    expect((await second('POST', 'investigations?budgetTokens=5')).statusCode).toBe(400);
  });

  it('are shown before and after by the demo', async () => {
    const env = { ...process.env, ARTIFACTS_DIRECTORY: temporaryDirectory() };
    const { stdout } = await promisify(execFile)(process.execPath, ['sample-app/demo/context.mjs'], { env });
    expect(stdout).toMatch(/Before.*plan is gone. It shows 2 of 3.*After.*plan is intact. It shows 3 of 3/s);
  });
});
