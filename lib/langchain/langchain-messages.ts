import {
  AIMessage,
  coerceMessageLikeToMessage,
  HumanMessage,
  ToolMessage,
  type BaseMessage,
  type BaseMessageLike,
} from '@langchain/core/messages';
import type { MessageFormat, SdkMessage } from '../context/index.js';

/** Blocks that repeat an entry of `tool_calls`. */
const CALL_BLOCKS = new Set(['tool_call', 'tool_use', 'functionCall']);

export const langchainMessages: MessageFormat<BaseMessage> = {
  name: 'langchain',
  read: (messages) => messages.map(read),
  write({ role, content, toolCalls = [], toolCallId, tool }) {
    if (role === 'tool') return [new ToolMessage({ content, tool_call_id: toolCallId!, name: tool })];
    if (role !== 'assistant') return [new HumanMessage(content)];
    const tool_calls = toolCalls.map(({ id, name, input }) => ({ id, name, args: Object(input) as object }));
    return [new AIMessage({ content, tool_calls })];
  },
  toPlain,
  fromPlain: (plain) => coerceMessageLikeToMessage(plain as BaseMessageLike),
};

function read(message: BaseMessage): SdkMessage<BaseMessage> {
  const { type, content, name } = message;
  const source = [message];
  if (AIMessage.isInstance(message)) {
    return {
      source,
      role: 'assistant',
      content:
        typeof content === 'string' ? content : content.filter((block) => !CALL_BLOCKS.has(block.type)),
      toolCalls: message.tool_calls?.map((call) => ({
        id: call.id ?? '',
        name: call.name,
        input: call.args,
      })),
    };
  }
  if (!ToolMessage.isInstance(message))
    return { source, role: type === 'system' ? 'system' : 'user', content };
  return {
    source,
    role: 'tool',
    content,
    result: {
      toolCallId: message.tool_call_id,
      tool: name,
      isError: message.status === 'error',
      isSerialised: true,
      replace: ({ text, media }) =>
        coerceMessageLikeToMessage({
          ...toPlain(message),
          content: media.length > 0 ? [{ type: 'text', text }, ...media] : text,
        } as BaseMessageLike),
    },
  };
}

/** What a provider may be sent. A result's `artifact` is for the application alone. */
function toPlain(message: BaseMessage): object {
  const { type, id, name, content, additional_kwargs, response_metadata } = message;
  const { tool_calls } = message as AIMessage;
  const { tool_call_id, status } = message as ToolMessage;
  const role = (message as { role?: string }).role ?? type;
  return { role, id, name, content, additional_kwargs, response_metadata, tool_calls, tool_call_id, status };
}
