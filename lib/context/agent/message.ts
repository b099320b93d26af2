import * as v from 'valibot';
import { flag, oneOf, optionsObject } from '../../core/config/schema.js';
import { kindOption } from '../options.js';
import type { OutputKind } from '../shorten/excerpt.js';

/** One message of an agent's history. */
export interface AgentMessage {
  role: 'system' | 'user' | 'assistant' | 'tool';
  content: string;
  /** Never evicted or shortened to make room. Default: true for `system`, otherwise false. */
  pinned?: boolean;
  /** On an `assistant` message: the tools that it calls. They count towards the budget. */
  toolCalls?: { id: string; name: string; input?: unknown }[];
  /** On a `tool` message: the call that it answers. Default: the latest `assistant` message. */
  toolCallId?: string;
  /** On a `tool` message: the tool's name. */
  tool?: string;
  /** On a `tool` message: how to shorten it. Default: the agent's `kind`. */
  kind?: OutputKind;
  /** Set on a shortened tool result and on a summary: where the whole text is. */
  artifactPath?: string;
  /** Anything of yours, such as the provider's own form of the message. It is neither counted nor saved. */
  data?: unknown;
}

const text = v.string('must be a string');

export const agentMessage = optionsObject({
  role: oneOf('system', 'user', 'assistant', 'tool'),
  content: text,
  pinned: v.optional(flag),
  toolCalls: v.optional(
    v.array(optionsObject({ id: text, name: text, input: v.optional(v.unknown()) }), 'must be an array'),
  ),
  toolCallId: v.optional(text),
  tool: v.optional(text),
  kind: kindOption,
  artifactPath: v.optional(text),
  data: v.optional(v.unknown()),
});
