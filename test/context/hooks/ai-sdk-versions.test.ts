import * as ai6 from 'ai';
import * as ai5 from 'ai5';
import * as ai7 from 'ai7';
import { budgetAiSteps, capAiTools } from 'nestjs-bulkhead/context';
import { describe, expect, it, vi } from 'vitest';
import { z } from 'zod';
import { BIG_LOG, NEEDLE, pathIn, setUp, tokensOf } from '../fixtures.js';
import { aiModel, stepping } from './frameworks.mjs';

const inputSchema = z.object({});
const shellOutput = (count: number) => ({
  output: Array.from({ length: count }, () => ({
    stdout: BIG_LOG,
    stderr: '',
    outcome: { type: 'exit', exitCode: 1 },
  })),
});
const shellSchema = z.strictObject({
  output: z
    .array(
      z.strictObject({
        stdout: z.string(),
        stderr: z.string(),
        outcome: z.object({ type: z.literal('exit') }),
      }),
    )
    .min(1),
});
const providerTool = (rest: object) => ({
  type: 'provider',
  id: 'mock.tool',
  args: {},
  inputSchema,
  ...rest,
});

describe.each([
  ['6', ai6 as any],
  ['7', ai7 as any],
])('AI SDK %s', (_, ai) => {
  async function outputSent(settings: object) {
    const model = vi.fn(stepping(1));
    await ai.generateText({ model: aiModel(model), prompt: 'Hi', stopWhen: ai.stepCountIs(3), ...settings });
    return (model.mock.calls[1] as any)[1].at(-1).content[0].output;
  }

  it.each([1, 3, 300])("keeps the shape of a provider's own tool with %i long outputs", async (count) => {
    const log = providerTool({ execute: () => shellOutput(count) });
    const { type, value } = await outputSent({
      tools: capAiTools(setUp().context, { log }, { maxTokens: 400 }),
    });
    expect(type).toBe('json');
    expect(JSON.stringify(shellSchema.parse(value))).toContain('Full output');
    expect(tokensOf(JSON.stringify(value))).toBeLessThanOrEqual(400);
  });

  it('keeps that shape under a budget too', async () => {
    const prepareStep = budgetAiSteps(setUp().context.agent('a', { budgetTokens: 1000 }));
    const { value } = await outputSent({
      tools: { log: providerTool({ execute: () => shellOutput(1) }) },
      prepareStep,
    });
    expect(shellSchema.parse(value).output[0]!.stdout).toContain(NEEDLE);
  });

  it('passes on what a provider ran itself', async () => {
    const found = [{ url: 'https://example.com', encryptedContent: BIG_LOG }];
    const ran = { toolCallId: 'a', toolName: 'search', providerExecuted: true };
    const model = aiModel(() => ({ text: 'Done.' }));
    const { finishReason, usage } = await model.doGenerate({ prompt: [] });
    const content = [
      { type: 'tool-call', input: '{}', ...ran },
      { type: 'tool-result', result: found, ...ran },
    ];
    const doGenerate = async () => ({ finishReason, usage, content, warnings: [] });
    const tools = capAiTools(setUp().context, { search: providerTool({ isProviderExecuted: true }) });
    const { response } = await ai.generateText({ model: { ...model, doGenerate }, prompt: 'Hi', tools });
    expect(response.messages[0].content[1].output).toEqual({ type: 'json', value: found });
  });

  it("saves and counts a chat's results once, in the scope of each call, however often they are converted", async () => {
    const { context, files } = setUp();
    let user = 'ann';
    const tools = capAiTools(
      context,
      { log: { inputSchema, execute: () => BIG_LOG } },
      { scope: () => user },
    );
    const { value } = await outputSent({ tools });
    const part = {
      type: 'tool-log',
      toolCallId: 'call-1-0',
      state: 'output-available',
      input: {},
      output: BIG_LOG,
    };
    for (let turn = 0; turn < 3; turn++) {
      const messages = await ai.convertToModelMessages(
        [{ role: 'assistant', parts: [structuredClone(part)] }],
        { tools },
      );
      expect(messages[1].content[0].output.value).toBe(value);
    }
    expect([files().length, context.status().tools.log!.calls]).toEqual([1, 1]);

    user = 'bob';
    const { read_artifact } = context.artifactTools({ scope: () => user });
    expect(await read_artifact.execute({ path: pathIn(value) })).toContain('no artifact');
    expect(await read_artifact.execute({ path: pathIn((await outputSent({ tools })).value) })).toContain(
      'compiled',
    );
  });

  it('redacts a result within the cap, and leaves it JSON', async () => {
    const { context } = setUp({ redact: (text) => text.replaceAll('hunter2', '[gone]') });
    const tools = capAiTools(context, { log: { inputSchema, execute: () => ({ password: 'hunter2' }) } });
    expect(await outputSent({ tools })).toEqual({ type: 'json', value: { password: '[gone]' } });
  });

  it('repeats nothing when your own prepareStep copies and adds to what the hook gives', async () => {
    const budget = budgetAiSteps(setUp().context.agent('a'));
    const prepareStep = async (step: any) => ({
      messages: [...structuredClone((await budget(step)).messages), { role: 'user', content: 'Hurry.' }],
    });
    const model = vi.fn(stepping(3));
    const tools = { log: { inputSchema, execute: () => 'Fine.' } };
    await ai.generateText({
      model: aiModel(model),
      prompt: 'Hi',
      tools,
      prepareStep,
      stopWhen: ai.stepCountIs(9),
    });
    expect(model.mock.calls[3]![0].flatMap(({ text }: any) => text || [])).toEqual([
      'Hi',
      'Fine.',
      'Fine.',
      'Fine.',
      'Hurry.',
    ]);
  });
});

it('AI SDK 7 keeps a message that steers a running call', async () => {
  const steering = ai7.experimental_createSteering() as any;
  const model = vi.fn(stepping(3));
  const execute = vi
    .fn(() => 'Fine.')
    .mockImplementationOnce(() => (void steering.steer('Skip the docs.'), 'Fine.'));
  await (ai7 as any).generateText({
    model: aiModel(model),
    prompt: 'Hi',
    tools: { log: { inputSchema, execute } },
    prepareStep: budgetAiSteps(setUp().context.agent('a')),
    stopWhen: ai7.stepCountIs(9),
    experimental_steering: steering,
  });
  expect(model.mock.calls[3]![0].flatMap(({ text }: any) => text || [])).toEqual([
    'Hi',
    'Fine.',
    'Skip the docs.',
    'Fine.',
    'Fine.',
  ]);
});

it.each(['budgetAiSteps', 'capAiTools'])('%s refuses AI SDK 5 by name', async (hook) => {
  const { context } = setUp();
  const tools = { log: { inputSchema, execute: () => 'Fine.' } };
  const settings =
    hook === 'capAiTools'
      ? { tools: capAiTools(context, tools) }
      : { tools, prepareStep: budgetAiSteps(context.agent('a')) };
  const mock = aiModel(stepping(1));
  const doGenerate = async (call: any) => ({ ...(await mock.doGenerate(call)), finishReason: 'tool-calls' });
  const model = { ...mock, doGenerate, specificationVersion: 'v2' };
  await expect((ai5 as any).generateText({ model, prompt: 'Hi', ...settings })).rejects.toThrow(
    `${hook} needs version 6 or 7`,
  );
});
