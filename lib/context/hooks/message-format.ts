import type { AgentMessage } from '../agent/message.js';
import type { TokenUsage } from '../agent/spend.js';

/** One message of an agent's history, as an SDK has it. */
export interface SdkMessage<Message> {
  /** What goes back to the SDK while nothing has changed. */
  source: Message[];
  role: AgentMessage['role'];
  /** A string, or parts such as text, reasoning, files and images. */
  content?: unknown;
  toolCalls?: AgentMessage['toolCalls'];
  result?: ToolResult<Message>;
}

export interface ToolResult<Message> {
  toolCallId: string;
  tool: string | undefined;
  /** Set in place of `content` on a result that is JSON. */
  value?: unknown;
  /**
   * When shortened JSON stays JSON: if only its strings were cut, or always, for a provider that reads its fields.
   * Default: never.
   */
  keepsShape?: 'if-possible' | 'always';
  isError?: boolean;
  /** The SDK turns a tool's value into JSON text before a hook sees it. */
  isSerialised?: boolean;
  /** The same result with other content. */
  replace: (content: Replacement) => Message;
}

export interface Replacement {
  text: string;
  /** The parts of the content that have no text. */
  media: unknown[];
  /** `text` as a value, for a JSON result that can stay one. */
  value: unknown;
}

/** All that differs between SDKs: how a message is read and written. */
export interface MessageFormat<Message> {
  /** Stored in snapshots. */
  name: string;
  read(messages: Message[]): SdkMessage<Message>[];
  /** Writes a message that did not come from this SDK, such as a summary. */
  write(message: AgentMessage): Message[];
  /** For messages that are not plain data, on their way into a snapshot and out of it. */
  toPlain?(message: Message): unknown;
  fromPlain?(plain: unknown): Message;
}

/** What an SDK is about to send. */
export interface ModelRequest<Message> {
  /** The whole history, uncut. */
  messages: Message[];
  /** The system prompt, where the SDK keeps it apart. It counts towards the budget. */
  instructions?: string;
  /** An object that the SDK uses for this call only. */
  call?: object;
}

/** What to send in its place. */
export interface PreparedRequest<Message> {
  /** The agent's own system messages, such as its pins. */
  system: string[];
  messages: Message[];
  /** Charges the provider's figures, or without them an estimate. Only the first use counts. */
  charge(usage?: TokenUsage): void;
  /** Says that the model has answered. */
  finish(): void;
}
