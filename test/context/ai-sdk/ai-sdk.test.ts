import { readFileSync } from 'node:fs';
import { generateText, jsonSchema, Output, stepCountIs, streamText, tool, wrapLanguageModel } from 'ai';
import { BulkheadRegistry } from 'nestjs-bulkhead';
import { budgetAiSteps, capAiTools, REPORT_JSON_SCHEMA, type AgentReport } from 'nestjs-bulkhead/context';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { z } from 'zod';
import { BIG_LOG, chatter, NEEDLE, pathIn, setUp, tokensOf } from '../fixtures.js';
import { giving, modelThat, type Turn } from './support.js';

const partsOf = (prompt: any[]) =>
  prompt.flatMap(({ content }) => (typeof content === 'string' ? [{ text: content }] : content));
const outputsIn = (prompt: any[]) => partsOf(prompt).flatMap((part) => part.output ?? []);
const idsOf = (prompt: any[], type: string) =>
  partsOf(prompt).flatMap((part) => (part.type === type ? part.toolCallId : []));
const promptTokens = (prompt: any[]) =>
  partsOf(prompt).reduce(
    (sum, part) => sum + tokensOf(part.text ?? part.output?.value ?? JSON.stringify(part.input)),
    0,
  );

const loop = { prompt: 'Fix the ledger.', stopWhen: stepCountIs(20) };

describe('capAiTools', () => {
  it('caps results and errors for the model, and leaves the whole result to the caller', async () => {
    const { context } = setUp({ toolOutputTokens: 300 });
    const tools = capAiTools(context, {
      log: giving(() => BIG_LOG),
      json: giving(async () => ({ stdout: BIG_LOG })),
      rejects: giving(() => Promise.reject(new Error(BIG_LOG))),
      throws: giving(() => {
        throw new Error(BIG_LOG);
      }),
      streams: giving(async function* () {
        yield 'started';
        throw new Error(BIG_LOG);
      }),
      small: giving(() => ({ ok: true })),
    });
    const model = modelThat((step) => (step === 0 ? Object.keys(tools).map((name) => [name]) : 'done'));
    const { steps } = await generateText({ model, tools, ...loop });

    const outputs = outputsIn(model.doGenerateCalls[1]!.prompt);
    expect(outputs.pop()).toEqual({ type: 'json', value: { ok: true } });
    expect(outputs.map(({ type }) => type)).toEqual([
      'text',
      'text',
      'error-text',
      'error-text',
      'error-text',
    ]);
    for (const { value } of outputs) {
      expect(value).toContain(NEEDLE);
      expect(tokensOf(value)).toBeLessThanOrEqual(300);
    }
    expect(steps[0]!.toolResults[0]!.output).toBe(BIG_LOG);
  });

  it("caps what a tool's own toModelOutput gives, and keeps its image", async () => {
    const image = { type: 'image-data' as const, data: 'AAAA', mediaType: 'image/png' };
    const shot = tool({
      inputSchema: z.object({}),
      execute: () => 1,
      toModelOutput: () => ({ type: 'content', value: [{ type: 'text', text: BIG_LOG }, image] }),
    });
    const model = modelThat((step) => (step === 0 ? [['shot']] : 'done'));
    await generateText({ model, tools: capAiTools(setUp().context, { shot }, { maxTokens: 200 }), ...loop });
    const [text, kept] = outputsIn(model.doGenerateCalls[1]!.prompt)[0].value;
    expect(tokensOf(text.text)).toBeLessThanOrEqual(200);
    expect(kept).toEqual(image);
  });

  it('saves a result once while streaming, and lets the model search it', async () => {
    const { context, files } = setUp({ toolOutputTokens: 300 });
    const tools = capAiTools(context, { log: giving(() => BIG_LOG), ...context.artifactTools() });
    const model = modelThat((step, prompt) => {
      if (step === 0) return [['log']];
      return step === 1
        ? [['search_artifact', { path: pathIn(outputsIn(prompt)[0].value), pattern: 'ledger' }]]
        : 'done';
    });
    await streamText({ model, tools, ...loop }).consumeStream();
    expect(model.doStreamCalls[0]!.tools![2]).toMatchObject({
      inputSchema: { required: ['path', 'pattern'] },
    });
    expect(outputsIn(model.doStreamCalls[2]!.prompt)[1].value).toBe(`2001: ${NEEDLE}\n[1 match.]`);
    expect(files()).toHaveLength(1);
    expect(context.status().tools.log!.calls).toBe(1);
  });
});

describe('budgetAiSteps', () => {
  const tools = { log: giving(() => chatter(120)), crash: giving(() => Promise.reject(new Error(BIG_LOG))) };

  it.each(['generateText', 'streamText'])(
    'holds every step of %s to the budget, with the plan and whole steps',
    async (how) => {
      const { context } = setUp({ toolOutputTokens: 1000 });
      const agent = context.agent('fixer', { budgetTokens: 3000 });
      await agent.pin('Plan: do not edit the tests.');
      const ten: Turn = Array.from({ length: 10 }, () => ['log']);
      const model = modelThat((step) =>
        step === 3 ? ten : step < 8 ? [[step === 1 ? 'crash' : 'log']] : 'done',
      );
      const request = { model, tools, prepareStep: budgetAiSteps(agent), ...loop };
      await (how === 'generateText' ? generateText(request) : streamText(request).consumeStream());

      const prompts = [...model.doGenerateCalls, ...model.doStreamCalls].map(({ prompt }) => prompt);
      expect(prompts).toHaveLength(9);
      for (const prompt of prompts) {
        expect(promptTokens(prompt)).toBeLessThanOrEqual(3000);
        expect(
          partsOf(prompt)
            .slice(0, 2)
            .map(({ text }) => text),
        ).toEqual(['Plan: do not edit the tests.', loop.prompt]);
        expect(idsOf(prompt, 'tool-result')).toEqual(idsOf(prompt, 'tool-call'));
      }
      expect(idsOf(prompts[4]!, 'tool-result').filter((id) => id.startsWith('4.'))).toHaveLength(10);
      expect(outputsIn(prompts[2]!)[1]).toMatchObject({
        type: 'error-text',
        value: expect.stringContaining(NEEDLE),
      });
      expect(JSON.stringify(prompts.at(-1))).toContain('Summary of');
    },
  );

  it('stops the loop of a dropped agent with an over_budget report', async () => {
    const agent = setUp().context.agent('fixer', { budgetTokens: 2000, onOverflow: 'drop' });
    const model = modelThat(() => [['log']]);
    const report = await agent.run(async () => {
      await generateText({ model, tools, prepareStep: budgetAiSteps(agent), ...loop });
      return { status: 'ok', keyFinding: 'Finished.' };
    });
    expect(report.status).toBe('over_budget');
    expect(model.doGenerateCalls.length).toBeLessThan(5);
  });

  it.each(['generateText', 'streamText'])(
    'gives each call of %s its own history, in turn and at once, and shares the pins',
    async (how) => {
      const agent = setUp().context.agent('shared', { budgetTokens: 3000 });
      await agent.pin('Be brief.');
      const prepareStep = budgetAiSteps(agent);
      const call = async (user: string, prepare = prepareStep) => {
        const model = modelThat((step) => (step < 5 ? [['log']] : 'done'));
        const log = giving(() => chatter(120, user));
        const request = { ...loop, model, prompt: `I am ${user}`, tools: { log }, prepareStep: prepare };
        await (how === 'generateText' ? generateText(request) : streamText(request).consumeStream());
        const prompts = [...model.doGenerateCalls, ...model.doStreamCalls].map(({ prompt }) => prompt);
        expect(prompts).toHaveLength(6);
        expect(new Set(JSON.stringify(prompts).match(/user-\w+/g))).toEqual(new Set([user]));
        for (const prompt of prompts) {
          expect(partsOf(prompt).filter(({ text }) => text === 'Be brief.')).toHaveLength(1);
          expect(promptTokens(prompt)).toBeLessThanOrEqual(3000);
        }
      };
      await Promise.all([call('user-alice'), call('user-bob')]);
      await call('user-carol');
      await call('user-dan', budgetAiSteps(agent));
      expect(agent.messages.map(({ content }) => content)).toEqual(['Be brief.']);
    },
  );

  it("keeps one call's end and history out of another's report", async () => {
    const agent = setUp().context.agent('shared', { budgetTokens: 2000, onOverflow: 'drop' });
    const prepareStep = budgetAiSteps(agent);
    const run = (prompt: string, turn: Turn, failure?: Error) =>
      agent.run(async () => {
        const model = modelThat(() => turn);
        await streamText({ ...loop, model, prompt, tools, prepareStep, onError: () => {} }).consumeStream();
        if (failure) throw failure;
        return { status: 'ok', keyFinding: 'Finished.' };
      });
    const reports = await Promise.all([
      run('user-alice', [['log']]),
      run('user-bob', 'done', new Error('No')),
    ]);
    expect(reports.map(({ status }) => status)).toEqual(['over_budget', 'failed']);
    expect(reports.map(({ artifactPath }) => readFileSync(artifactPath!, 'utf8').match(/user-\w+/g))).toEqual(
      [['user-alice'], ['user-bob']],
    );
    expect((await run('user-carol', 'done')).status).toBe('ok');
  });

  it('goes on from what was added before the first call, in that call only', async () => {
    const agent = setUp().context.agent('fixer');
    await agent.add({ role: 'user', content: 'Earlier.' });
    const model = modelThat(() => 'done');
    await generateText({ ...loop, model, prepareStep: budgetAiSteps(agent) });
    expect(agent.messages.map(({ content }) => content)).toEqual(['Earlier.', loop.prompt]);
    await generateText({ ...loop, model, prepareStep: budgetAiSteps(agent) });
    expect(model.doGenerateCalls.map(({ prompt }) => prompt.length)).toEqual([2, 1]);
  });

  it('takes a report from structured output', async () => {
    const agent = setUp().context.agent('fixer');
    const model = modelThat(() => '{"status":"ok","keyFinding":"Balanced.","artifactPath":null}');
    const output = Output.object({ schema: jsonSchema<AgentReport>(REPORT_JSON_SCHEMA) });
    const report = await agent.run(async () => (await generateText({ model, output, ...loop })).output);
    expect(report).toEqual({ status: 'ok', keyFinding: 'Balanced.' });
  });
});

describe('a model behind a quota of tokens a minute', () => {
  it('is charged an estimate for each call, and then what the call really used', async () => {
    vi.useFakeTimers({ toFake: ['performance', 'Date'] });
    onTestFinished(() => void vi.useRealTimers());
    const { context } = setUp();
    const registry = new BulkheadRegistry({
      compartments: { model: { quota: { tokens: 1000, per: '1m' } } },
    });
    const mock = modelThat(() => 'done');
    const model = wrapLanguageModel({
      model: mock,
      middleware: {
        specificationVersion: 'v3',
        wrapGenerate: async ({ doGenerate, params }) => {
          const cost =
            (await context.countTokens(JSON.stringify(params.prompt))) + (params.maxOutputTokens ?? 0);
          return registry.get('model').execute(
            async (permit) => {
              const result = await doGenerate();
              permit.setCost((result.usage.inputTokens.total ?? 0) + (result.usage.outputTokens.total ?? 0));
              return result;
            },
            { cost },
          );
        },
      },
    });
    const ask = () => generateText({ model, prompt: 'Hello', maxOutputTokens: 600, maxRetries: 0 });

    // Estimates of over 600 would allow one call. Each uses 100, so there is room for four.
    for (let calls = 0; calls < 4; calls++) await ask();
    await expect(ask()).rejects.toMatchObject({ reason: 'quota-exhausted' });
    expect(mock.doGenerateCalls).toHaveLength(4);
    vi.advanceTimersByTime(10_000);
    expect((await ask()).text).toBe('done');
  });
});
