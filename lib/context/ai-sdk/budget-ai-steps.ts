import type { ContextAgent } from '../agent/context-agent.js';
import type { AgentMessage } from '../agent/message.js';
import { outputWithText, readOutput, type ModelOutput } from './model-output.js';

/** The AI SDK's `ModelMessage` and its parts, as far as they are read here. */
interface ModelMessage {
  role: AgentMessage['role'];
  content: string | readonly { type: string }[];
}

interface Part {
  type: string;
  text?: string;
  toolCallId?: string;
  toolName?: string;
  input?: unknown;
  output?: ModelOutput;
  providerExecuted?: boolean;
}

/** Travels in `AgentMessage.data`, so that what the agent did not change goes back to the SDK as it came. */
class Source {
  constructor(
    readonly message: ModelMessage,
    readonly result?: { part: Part; text: string },
  ) {}
}

interface Step<Message> {
  /** The SDK passes the same array at every step of one call. */
  steps?: object;
  stepNumber: number;
  messages: Message[];
}

/**
 * A `prepareStep` for `generateText` and `streamText`, which holds every step to the agent's budget and caps each
 * tool result. Each call has its own history. Its system messages and its first and last user message are pinned.
 */
export function budgetAiSteps(
  agent: ContextAgent,
): <Message extends ModelMessage>(step: Step<Message>) => Promise<{ messages: Message[] }> {
  const calls = new WeakMap<object, { add: ReturnType<ContextAgent['startCall']>; seen: number }>();
  return async <Message extends ModelMessage>({ steps = [], stepNumber, messages }: Step<Message>) => {
    const call = (stepNumber > 0 && calls.get(steps)) || { add: agent.startCall(), seen: 0 };
    calls.set(steps, call);
    // The SDK offers the whole history at every step, whatever the last step was given.
    const fresh = messages.slice(call.seen);
    const asked = call.seen === 0 ? fresh.filter(({ role }) => role === 'user') : [];
    const added: AgentMessage[] = [];
    for (const message of fresh) {
      const pinned = message.role === 'system' || message === asked[0] || message === asked.at(-1);
      added.push(...(await toAgentMessages(message, pinned)));
    }
    const window = await call.add(added);
    call.seen = messages.length;
    return { messages: window.map(toModelMessage) as Message[] };
  };
}

async function toAgentMessages(message: ModelMessage, pinned: boolean): Promise<AgentMessage[]> {
  const { role } = message;
  const parts: readonly Part[] =
    typeof message.content === 'string' ? [{ type: 'text', text: message.content }] : message.content;
  const read = await Promise.all(parts.map(readPart));
  if (role === 'tool') {
    // One for each result, so that each is capped alone. The SDK joins them again.
    return read.map(({ part, text }) => ({
      role,
      content: text,
      toolCallId: part.toolCallId,
      tool: part.toolName,
      data: new Source(message, { part, text }),
    }));
  }
  // A call that the provider runs is answered inside the same message.
  const toolCalls = parts
    .filter((part) => part.type === 'tool-call' && !part.providerExecuted)
    .map(({ toolCallId, toolName, input }) => ({ id: toolCallId!, name: toolName!, input }));
  const content = read.flatMap(({ text }) => text || []).join('\n');
  return [{ role, content, pinned, toolCalls, data: new Source(message) }];
}

async function readPart(part: Part): Promise<{ part: Part; text: string }> {
  if (!part.output) return { part, text: part.text ?? '' };
  const { text, output } = await readOutput(part.output);
  return { part: { ...part, output }, text };
}

function toModelMessage({ role, content, data }: AgentMessage): ModelMessage {
  if (!(data instanceof Source)) return { role, content };
  if (!data.result) return data.message;
  const { part, text } = data.result;
  const capped: Part = content === text ? part : { ...part, output: outputWithText(part.output!, content) };
  return { ...data.message, content: [capped] };
}
