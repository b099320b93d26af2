import type { ContextAgent } from '../agent/context-agent.js';
import type { TokenUsage } from '../agent/spend.js';
import type { PreparedRequest } from '../hooks/message-format.js';
import { modelMessages, type ModelMessage } from './model-messages.js';
import { oldVersionError } from './old-version.js';

type SystemMessage = { role: 'system'; content: string };

interface Step<Message> {
  /** The SDK passes the same array at every step of one call. */
  steps?: object;
  stepNumber: number;
  messages: Message[];
  model?: unknown;
  // From version 7 on.
  instructions?: string | SystemMessage | SystemMessage[];
  responseMessages?: ModelMessage[];
  experimental_steeringMessages?: readonly ModelMessage[];
}

interface StepResult<Message> {
  messages: Message[];
  instructions?: SystemMessage[];
}

interface Call {
  history: ModelMessage[];
  responses: number;
  /** The agent's own, which version 7 offers again among the instructions. */
  system: SystemMessage[];
  request?: PreparedRequest<ModelMessage>;
}

type Steps = { usage?: TokenUsage }[];

/**
 * A `prepareStep` for `generateText` and `streamText`, which holds every step to the agent's limits and caps each
 * tool result. Each call has its own history. Its system messages and its first and last user message are pinned.
 */
export function budgetAiSteps(
  agent: ContextAgent,
): <Message extends ModelMessage>(step: Step<Message>) => Promise<StepResult<Message>> {
  const calls = new WeakMap<object, Call>();
  return async <Message extends ModelMessage>(step: Step<Message>) => {
    const { steps = [], model, instructions = [] } = step;
    if ((model as { specificationVersion?: string } | undefined)?.specificationVersion === 'v2')
      throw oldVersionError('budgetAiSteps');
    const known = calls.get(steps);
    const call = known ?? { history: [], responses: 0, system: [] };
    if (!known) onStepEnd(steps as Steps, (usage) => settle(call, usage));
    calls.set(steps, call);
    if (step.stepNumber > 0) settle(call, (steps as Steps).at(-1)?.usage);

    call.history = wholeHistory(step, call);
    call.responses = step.responseMessages?.length ?? 0;
    const given = [instructions]
      .flat()
      .map((one): SystemMessage => (typeof one === 'string' ? { role: 'system', content: one } : one))
      .filter((one) => !call.system.includes(one));
    call.request = await agent.prepare(modelMessages, {
      call,
      messages: call.history,
      instructions: given.map(({ content }) => content).join('\n'),
    });
    const messages = call.request.messages as Message[];
    call.system = call.request.system.map((content) => ({ role: 'system', content }));
    // Version 7 refuses system messages among the others.
    if (step.responseMessages && call.system.length > 0)
      return { messages, instructions: [...given, ...call.system] };
    return { messages: [...(call.system as Message[]), ...messages] };
  };
}

/** Version 6 offers all of it at every step. Version 7 offers what the last step was given, and what is new. */
function wholeHistory(step: Step<ModelMessage>, { history, responses }: Call): ModelMessage[] {
  const { messages, responseMessages, experimental_steeringMessages: steering = [] } = step;
  if (!responseMessages || step.stepNumber === 0 || history.length === 0) return messages;
  const unseen = steering.filter((message) => !history.includes(message));
  return [...history, ...responseMessages.slice(responses), ...unseen];
}

function settle(call: Call, usage: TokenUsage | undefined): void {
  call.request?.charge(usage);
  call.request?.finish();
  call.request = undefined;
}

/** No `prepareStep` follows the last step, so its usage shows only as the SDK adds it to `steps`. */
function onStepEnd(steps: Steps, listener: (usage: TokenUsage | undefined) => void): void {
  Reflect.defineProperty(steps, 'push', {
    configurable: true,
    writable: true,
    value(...ended: Steps): number {
      listener(ended[0]?.usage);
      return Array.prototype.push.apply(steps, ended);
    },
  });
}
