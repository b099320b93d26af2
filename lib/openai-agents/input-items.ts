import type { MessageFormat, SdkMessage } from '../context/index.js';

/** The Agents SDK's `AgentInputItem`, as far as it is read here. */
interface Item {
  type?: string;
  role?: string;
  content?: unknown;
  callId?: string | null;
  name?: string;
  status?: string;
  arguments?: unknown;
  action?: unknown;
  operation?: unknown;
  output?: unknown;
}

/** The calls that the application answers, such as `function_call` and `shell_call`. */
const isCall = ({ type = '', callId }: Item): boolean => type.endsWith('_call') && Boolean(callId);
const isResult = ({ type = '', callId }: Item): boolean => /_(result|output)$/.test(type) && Boolean(callId);
const isFromModel = (item: Item): boolean => !isResult(item) && (item.role ?? 'assistant') === 'assistant';

export const inputItems: MessageFormat<Item> = {
  name: 'openai-agents',
  read(items) {
    // One answer is several items, and the provider refuses a call without the reasoning that came before it.
    const groups: Item[][] = [];
    for (const item of items) {
      const last = groups.at(-1);
      if (last && isFromModel(last[0]!) && isFromModel(item)) last.push(item);
      else groups.push([item]);
    }
    return groups.map(read);
  },
  write({ role, content, toolCalls = [], toolCallId: callId, tool = 'tool' }) {
    const status = 'completed';
    if (role === 'tool')
      return [
        { type: 'function_call_result', callId, name: tool, status, output: { type: 'text', text: content } },
      ];
    if (role !== 'assistant') return [{ type: 'message', role, content }];
    const said = content
      ? [{ type: 'message', role, status, content: [{ type: 'output_text', text: content }] }]
      : [];
    const calls = toolCalls.map(({ id, name, input = {} }) => ({
      type: 'function_call',
      callId: id,
      name,
      status,
      arguments: typeof input === 'string' ? input : JSON.stringify(input),
    }));
    return [...said, ...calls];
  },
};

function read(source: Item[]): SdkMessage<Item> {
  const first = source[0]!;
  if (isResult(first)) return readResult(first);
  if (!isFromModel(first))
    return { source, role: first.role === 'user' ? 'user' : 'system', content: first.content };
  const toolCalls = source.filter(isCall).map((call) => ({
    id: call.callId!,
    name: call.name ?? call.type!.replace(/_call$/, ''),
    input: call.arguments ?? call.action ?? call.operation,
  }));
  const content = source.filter((item) => !isCall(item)).flatMap(partsOf);
  return { source, role: 'assistant', content, toolCalls };
}

/** A hosted tool's item counts whole, unless it is a generated image. */
function partsOf(item: Item): unknown {
  return item.name === 'image_generation_call' ? { type: 'image' } : (item.content ?? item);
}

function readResult(item: Item): SdkMessage<Item> {
  const { type = '', output, callId } = item;
  const message = { source: [item], role: 'tool' as const };
  const result = { toolCallId: callId!, tool: item.name ?? type.replace(/(_call)?_(result|output)$/, '') };
  if (type === 'function_call_result' || typeof output === 'string') {
    const withText = (text: string, media: unknown[]): unknown => {
      if (Array.isArray(output)) return [{ type: 'input_text', text }, ...media];
      return typeof output === 'string' ? text : { type: 'text', text };
    };
    const replace = ({ text, media }: { text: string; media: unknown[] }): Item => ({
      ...item,
      output: withText(text, media),
    });
    return { ...message, content: output, result: { ...result, isSerialised: true, replace } };
  }
  // A screenshot or a list of tools cannot be shortened.
  if (!Array.isArray(output)) return { ...message, content: output ?? item };
  return {
    ...message,
    result: {
      ...result,
      value: output,
      keepsShape: 'always',
      replace: ({ value }) => ({ ...item, output: value }),
    },
  };
}
