// One way to drive every SDK, with its real package and a mock model. It is JavaScript, so that a child process can load it.
//
// `serve(agent, { model, tools, instructions })` sets the SDK up once, and gives `ask(prompt, history)`.
// `model` gets each request as a list of `{ role, text, calls, answers }`, and gives `{ text, calls }`.
import { BaseChatModel } from '@langchain/core/language_models/chat_models';
import { AIMessage } from '@langchain/core/messages';
import * as openai from '@openai/agents';
import * as ai6 from 'ai';
import * as ai7 from 'ai7';
import * as langchain from 'langchain';
import { budgetAiSteps } from 'nestjs-bulkhead/context';
import { bulkheadMiddleware } from 'nestjs-bulkhead/langchain';
import { artifactFunctionTools, budgetModelInput } from 'nestjs-bulkhead/openai-agents';
import { z } from 'zod';

// Nothing may leave the machine.
for (const name of Object.keys(process.env)) if (/^LANG(SMITH|CHAIN)_/.test(name)) delete process.env[name];
openai.setTracingDisabled(true);
openai.setTraceProcessors([]);

export const USAGE = { input: 700, output: 30 };
const MAX_STEPS = 100;
const noInput = z.object({});

const textOf = (content) =>
  [content]
    .flat()
    .map((part) => (typeof part === 'string' ? part : (part.text ?? '')))
    .join('');

export function aiModel(model) {
  const answer = async (prompt) => {
    const request = prompt.flatMap(({ role, content }) => {
      if (role !== 'tool') {
        const calls = [content].flat().flatMap((part) => (part.type === 'tool-call' ? part.toolCallId : []));
        return { role, text: textOf(content), calls };
      }
      return content.map(({ toolCallId, output: { value } }) => ({
        role,
        text: typeof value === 'string' ? value : JSON.stringify(value),
        answers: toolCallId,
      }));
    });
    const { text, calls = [] } = await model(request, prompt);
    return {
      text,
      calls: calls.map(({ id, name, input = {} }) => ({
        type: 'tool-call',
        toolCallId: id,
        toolName: name,
        input: JSON.stringify(input),
      })),
      finishReason: { unified: calls.length > 0 ? 'tool-calls' : 'stop' },
      usage: { inputTokens: { total: USAGE.input }, outputTokens: { total: USAGE.output } },
    };
  };
  return {
    specificationVersion: 'v3',
    provider: 'mock',
    modelId: 'mock',
    supportedUrls: { '*/*': [/./] },
    async doGenerate({ prompt }) {
      const { text, calls, ...rest } = await answer(prompt);
      return { ...rest, content: [...(text ? [{ type: 'text', text }] : []), ...calls], warnings: [] };
    },
    async doStream({ prompt }) {
      const { text, calls, ...rest } = await answer(prompt);
      const said = ['text-start', 'text-delta', 'text-end'].map((type) => ({ type, id: 't', delta: text }));
      const chunks = [...(text ? said : []), ...calls, { type: 'finish', ...rest }];
      return { stream: ReadableStream.from(chunks) };
    },
  };
}

const aiSdk = (name, ai, how) => ({
  name: `${name} ${how}`,
  seesUsage: true,
  seesInstructions: ai === ai7,
  attach: (text, file) => [
    { type: 'text', text },
    { type: 'file', data: file.bytes, mediaType: file.mediaType, filename: file.name },
  ],
  serve(agent, { model, tools = {}, instructions }) {
    const own = Object.entries(tools).map(([key, execute]) => [key, { inputSchema: noInput, execute }]);
    const settings = {
      model: aiModel(model),
      system: instructions,
      tools: { ...Object.fromEntries(own), ...agent.artifactTools() },
      prepareStep: budgetAiSteps(agent),
      stopWhen: ai.stepCountIs(MAX_STEPS),
      experimental_telemetry: { isEnabled: false },
    };
    return async (content, history = []) => {
      const messages = [...history, { role: 'user', content }];
      let failure;
      const result = await ai[how]({ ...settings, messages, onError: ({ error }) => (failure = error) });
      await result.consumeStream?.();
      if (failure) throw failure;
      const added = (await result.responseMessages) ?? (await result.response).messages;
      return { text: await result.text, history: [...messages, ...added] };
    };
  },
});

export class MockChatModel extends BaseChatModel {
  constructor(model) {
    super({});
    this.answer = model;
  }
  _llmType() {
    return 'mock';
  }
  bindTools() {
    return this;
  }
  async _generate(messages) {
    const request = messages.map(({ type, content, tool_calls = [], tool_call_id }) => ({
      role: { human: 'user', ai: 'assistant' }[type] ?? type,
      text: textOf(content),
      calls: tool_calls.map(({ id }) => id),
      answers: tool_call_id,
    }));
    const { text = '', calls = [] } = await this.answer(request, messages);
    const message = new AIMessage({
      content: text,
      tool_calls: calls.map(({ id, name, input = {} }) => ({ id, name, args: input })),
      usage_metadata: { input_tokens: USAGE.input, output_tokens: USAGE.output, total_tokens: 0 },
    });
    return { generations: [{ text, message }] };
  }
}

const langChain = {
  name: 'LangChain',
  seesUsage: true,
  seesInstructions: true,
  attach: (text, file) => [
    { type: 'text', text },
    {
      type: 'file',
      data: file.bytes.toString('base64'),
      mimeType: file.mediaType,
      metadata: { filename: file.name },
    },
  ],
  serve(agent, { model, tools = {}, instructions }) {
    const graph = langchain.createAgent({
      model: new MockChatModel(model),
      systemPrompt: instructions,
      tools: Object.entries(tools).map(([name, execute]) =>
        langchain.tool(execute, { name, schema: noInput }),
      ),
      middleware: [bulkheadMiddleware(agent)],
    });
    return async (content, history = []) => {
      const input = { messages: [...history, { role: 'user', content }] };
      const { messages } = await graph.invoke(input, { recursionLimit: 2 * MAX_STEPS });
      return { text: messages.at(-1).text, history: messages };
    };
  },
};

export function openAiModel(model) {
  return {
    async getResponse({ input, systemInstructions }) {
      const request = [input].flat().map((item) => ({
        role: item.role ?? (item.output ? 'tool' : 'assistant'),
        text: textOf(item.content ?? item.output ?? ''),
        calls: item.callId && !item.output ? [item.callId] : [],
        answers: item.output && item.callId,
      }));
      if (systemInstructions) request.unshift({ role: 'system', text: systemInstructions });
      const { text, calls = [], items = [] } = await model(request, input);
      const status = 'completed';
      const output = [
        ...items,
        ...(text
          ? [{ type: 'message', role: 'assistant', status, content: [{ type: 'output_text', text }] }]
          : []),
        ...calls.map(({ id, name, input: args = {} }) => ({
          type: 'function_call',
          callId: id,
          name,
          status,
          arguments: JSON.stringify(args),
        })),
      ];
      return { output, usage: new openai.Usage({ inputTokens: USAGE.input, outputTokens: USAGE.output }) };
    },
  };
}

const openAiAgents = {
  name: 'OpenAI Agents',
  seesUsage: false,
  seesInstructions: true,
  attach: (text, file) => [
    { type: 'input_text', text },
    {
      type: 'input_file',
      file: `data:${file.mediaType};base64,${file.bytes.toString('base64')}`,
      filename: file.name,
    },
  ],
  serve(agent, { model, tools = {}, instructions }) {
    const own = Object.entries(tools).map(([name, execute]) =>
      openai.tool({ name, description: name, parameters: noInput, execute }),
    );
    const theirs = new openai.Agent({
      name: 'mock',
      instructions,
      model: openAiModel(model),
      tools: [...own, ...artifactFunctionTools(agent)],
    });
    const options = { callModelInputFilter: budgetModelInput(agent), maxTurns: MAX_STEPS };
    return async (content, history = []) => {
      const input =
        history.length === 0 && typeof content === 'string'
          ? content
          : [...history, { role: 'user', content }];
      const result = await openai.run(theirs, input, options);
      return { text: result.finalOutput, history: result.history };
    };
  },
};

export const FRAMEWORKS = [
  aiSdk('AI SDK 6', ai6, 'generateText'),
  aiSdk('AI SDK 6', ai6, 'streamText'),
  aiSdk('AI SDK 7', ai7, 'generateText'),
  aiSdk('AI SDK 7', ai7, 'streamText'),
  langChain,
  openAiAgents,
];

/** A model that calls one tool in each step, and knows where it is only from the latest result in the request. */
export function stepping(steps, turnAt = () => ({})) {
  return (request) => {
    const step = Number(request.findLast(({ answers }) => answers)?.answers.match(/\d+/)[0] ?? 0) + 1;
    if (step > steps) return { text: 'Done.' };
    const { text, tools = ['log'] } = turnAt(step);
    return { text, calls: tools.map((name, index) => ({ id: `call-${step}-${index}`, name })) };
  };
}
