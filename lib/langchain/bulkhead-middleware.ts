import { AIMessage, SystemMessage, type BaseMessage } from '@langchain/core/messages';
import { tool, type StructuredToolInterface } from '@langchain/core/tools';
import type { ContextAgent } from '../context/index.js';
import { langchainMessages } from './langchain-messages.js';

/** LangChain's `ModelRequest`, as far as it is read here. */
interface ModelRequest {
  messages: BaseMessage[];
  systemMessage?: SystemMessage;
  state?: { messages?: object };
}

/** A middleware for LangChain's `createAgent`. */
export interface BulkheadMiddleware {
  name: string;
  /** `read_artifact` and `search_artifact`, in the agent's scope. */
  tools: StructuredToolInterface[];
  /** In a graph of your own, call it from the node that asks the model. */
  wrapModelCall<Request extends ModelRequest, Answer>(
    request: Request,
    handler: (request: Request) => Answer | Promise<Answer>,
  ): Promise<Answer>;
}

/**
 * Holds every request of a LangChain agent to the agent's limits, caps each tool result, and adds the artifact tools.
 * Each call has its own history. The graph's state keeps every message whole.
 */
export function bulkheadMiddleware(agent: ContextAgent): BulkheadMiddleware {
  const tools = Object.entries(agent.artifactTools()).map(([name, { description, jsonSchema, execute }]) =>
    tool((input) => execute(input as never), { name, description, schema: jsonSchema }),
  );
  return {
    name: 'BulkheadMiddleware',
    tools,
    async wrapModelCall(request, handler) {
      const { systemMessage } = request;
      const prepared = await agent.prepare(langchainMessages, {
        messages: request.messages,
        instructions: systemMessage?.text,
        // The same array only when another middleware tries the request again.
        call: request.state?.messages,
      });
      const { system, messages } = prepared;
      const pins = system.join('\n\n');
      // Some providers take only one system message.
      const changes = !pins
        ? { messages }
        : systemMessage
          ? { messages, systemMessage: systemMessage.concat(systemMessage.text ? `\n\n${pins}` : pins) }
          : { messages: [new SystemMessage(pins), ...messages] };
      try {
        const answer = await handler({ ...request, ...changes });
        // With structured output, the model's message comes first in a list.
        const [first = answer] = (answer as { messages?: unknown[] } | undefined)?.messages ?? [];
        const usage = AIMessage.isInstance(first) ? first.usage_metadata : undefined;
        prepared.charge({ inputTokens: usage?.input_tokens, outputTokens: usage?.output_tokens });
        return answer;
      } finally {
        prepared.finish();
      }
    },
  };
}
