import type { ContextAgent } from '../agent/context-agent.js';
import type { AgentMessage } from '../agent/message.js';
import { outputWithText, textOfOutput, type ModelOutput } from './model-output.js';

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

/**
 * A `prepareStep` for one `generateText` or `streamText` call, which holds every step to the agent's budget and
 * caps each tool result. The prompt's system messages and its first and last user message are pinned.
 */
export function budgetAiSteps(
  agent: ContextAgent,
): <Message extends ModelMessage>(step: {
  stepNumber: number;
  messages: Message[];
}) => Promise<{ messages: Message[] }> {
  let seen = 0;
  return async <Message extends ModelMessage>({
    stepNumber,
    messages,
  }: {
    stepNumber: number;
    messages: Message[];
  }) => {
    // The SDK offers the whole history at every step, whatever the last step was given.
    const fresh = messages.slice(stepNumber === 0 ? 0 : seen);
    const asked = stepNumber === 0 ? fresh.filter(({ role }) => role === 'user') : [];
    const added: AgentMessage[] = [];
    for (const message of fresh) {
      const pinned = message.role === 'system' || message === asked[0] || message === asked.at(-1);
      added.push(...(await toAgentMessages(message, pinned)));
    }
    await agent.add(...added);
    seen = messages.length;
    return { messages: agent.messages.map(toModelMessage) as Message[] };
  };
}

async function toAgentMessages(message: ModelMessage, pinned: boolean): Promise<AgentMessage[]> {
  const { role } = message;
  const parts: readonly Part[] =
    typeof message.content === 'string' ? [{ type: 'text', text: message.content }] : message.content;
  const texts = await Promise.all(
    parts.map(async (part) => (part.output ? textOfOutput(part.output) : (part.text ?? ''))),
  );
  if (role === 'tool') {
    // One for each result, so that each is capped alone. The SDK joins them again.
    return parts.map((part, index) => ({
      role,
      content: texts[index]!,
      toolCallId: part.toolCallId,
      tool: part.toolName,
      data: new Source(message, { part, text: texts[index]! }),
    }));
  }
  // A call that the provider runs is answered inside the same message.
  const toolCalls = parts
    .filter((part) => part.type === 'tool-call' && !part.providerExecuted)
    .map(({ toolCallId, toolName, input }) => ({ id: toolCallId!, name: toolName!, input }));
  return [{ role, content: texts.filter(Boolean).join('\n'), pinned, toolCalls, data: new Source(message) }];
}

function toModelMessage({ role, content, data }: AgentMessage): ModelMessage {
  if (!(data instanceof Source)) return { role, content };
  if (!data.result) return data.message;
  const { part, text } = data.result;
  const capped: Part = content === text ? part : { ...part, output: outputWithText(part.output!, content) };
  return { ...data.message, content: [capped] };
}
