import type { AgentMessage } from '../agent/message.js';
import type { MessageFormat, SdkMessage } from '../hooks/message-format.js';
import { readOutput, type ModelOutput } from './model-output.js';

/** The AI SDK's `ModelMessage`, as far as it is read here. */
export interface ModelMessage {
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

export const modelMessages: MessageFormat<ModelMessage> = {
  name: 'ai-sdk',
  read: (messages) => messages.flatMap(read),
  write({ role, content, toolCalls = [], toolCallId, tool = 'tool' }) {
    if (role !== 'tool' && toolCalls.length === 0) return [{ role, content }];
    const parts: Part[] = toolCalls.map(({ id, name, input = {} }) => ({
      type: 'tool-call',
      toolCallId: id,
      toolName: name,
      input,
    }));
    if (role === 'tool')
      parts.push({
        type: 'tool-result',
        toolCallId,
        toolName: tool,
        output: { type: 'text', value: content },
      });
    else if (content) parts.unshift({ type: 'text', text: content });
    return [{ role, content: parts }];
  },
};

function read(message: ModelMessage): SdkMessage<ModelMessage>[] {
  const { role, content } = message;
  if (typeof content === 'string') return [{ source: [message], role, content }];
  const parts: readonly Part[] = content;
  // One for each result, so that each is capped alone. The SDK joins them again.
  if (role === 'tool') return parts.map((part) => readResult(message, part));
  // A call that the provider runs is answered inside the same message.
  const isCall = (part: Part): boolean => part.type === 'tool-call' && !part.providerExecuted;
  const toolCalls = parts
    .filter(isCall)
    .map(({ toolCallId, toolName, input }) => ({ id: toolCallId!, name: toolName!, input }));
  return [{ source: [message], role, content: parts.filter((part) => !isCall(part)), toolCalls }];
}

function readResult(message: ModelMessage, part: Part): SdkMessage<ModelMessage> {
  const holding = (only: Part): ModelMessage => ({ ...message, content: [only] });
  if (!part.output) return { source: [holding(part)], role: 'tool' };
  const { content, value, isError, replace } = readOutput(part.output);
  return {
    source: [holding(part)],
    role: 'tool',
    content,
    result: {
      toolCallId: part.toolCallId!,
      tool: part.toolName,
      value,
      isError,
      // A step does not show which tools a provider defined, and those must stay JSON.
      keepsShape: 'if-possible',
      replace: (replacement) => holding({ ...part, output: replace(replacement) }),
    },
  };
}
