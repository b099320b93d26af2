import { bodyOf } from '../agent/history.js';
import type { AgentMessage } from '../agent/message.js';
import { maskHeaders } from '../credentials.js';
import { digestOf } from '../digest.js';
import { UNNAMED_TOOL } from '../options.js';
import type { OutputCapper } from '../output-capper.js';
import { paced, type Steps } from '../pacing.js';
import { show } from '../to-text.js';
import { toJsonValue } from './json-shape.js';
import type { MessageFormat, SdkMessage, ToolResult } from './message-format.js';
import { readContent } from './read-content.js';

/** One message that an SDK offered. */
export interface Offered {
  message: AgentMessage;
  /** A digest of the history up to and including this message. */
  key: string;
  isResult: boolean;
  /** The SDK's form of the message, when the window holds `content` for it. */
  write(content: string): object[];
}

/** The whole history that an SDK offered for one request. */
export class OfferedHistory {
  private constructor(
    readonly format: MessageFormat<object>,
    readonly source: readonly object[],
    readonly messages: readonly Offered[],
  ) {}

  /** The messages that `before` has read are not read again. */
  static async read(
    format: MessageFormat<object>,
    source: object[],
    before: OfferedHistory | undefined,
    capper: OutputCapper,
  ): Promise<OfferedHistory> {
    const known = before?.source.every((message, index) => message === source[index]) ? before : undefined;
    const messages = [...(known?.messages ?? [])];
    for (const given of format.read(source.slice(known?.source.length))) {
      const { message, write } = await readMessage(given, capper);
      const place = [messages.at(-1)?.key, message.role, message.toolCallId];
      const key = await paced(digestOf(place, await paced(bodyOf(message))));
      messages.push({ message, key, write, isResult: given.result !== undefined });
    }
    return new OfferedHistory(format, [...source], messages);
  }

  get key(): string | undefined {
    return this.messages.at(-1)?.key;
  }

  startsWith(other: OfferedHistory): boolean {
    return this.messages[other.messages.length - 1]?.key === other.key;
  }

  /** Whether it is `other` and more, with no new turn of the user's. */
  isNextStepOf(other: OfferedHistory): boolean {
    const added = this.messages.slice(other.messages.length);
    return (
      this.startsWith(other) && added.length > 0 && added.every(({ message }) => message.role !== 'user')
    );
  }
}

async function readMessage(
  { source, role, content, toolCalls, result }: SdkMessage<object>,
  capper: OutputCapper,
): Promise<Pick<Offered, 'message' | 'write'>> {
  if (!result) {
    const { text } = await paced(readContent(content));
    return { message: { role, content: text, ...(toolCalls?.length && { toolCalls }) }, write: () => source };
  }
  const { toolCallId, tool } = result;
  const { text, rewrite } = await readResult(content, result, capper);
  return {
    message: { role, content: text, toolCallId, tool },
    write: (shown) => [rewrite(shown) ?? source].flat(),
  };
}

/** A result's text, redacted. `rewrite` gives undefined if the result may go to the model as it came. */
export async function readResult<Message>(
  content: unknown,
  result: ToolResult<Message>,
  capper: OutputCapper,
): Promise<{ text: string; rewrite: (text: string) => Message | undefined }> {
  const { text: read, media } = await paced(readContent(content));
  const masked = result.isSerialised ? await paced(maskJson(read)) : read;
  const shown = await capper.show(result.value === undefined ? masked : result.value, {
    tool: result.tool ?? UNNAMED_TOOL,
  });
  const whole = result.isError ? maskHeaders(shown.text) : shown.text;
  const isSafe = masked === read && !shown.safeCopy && whole === shown.text;
  return {
    text: whole,
    rewrite: (text) => {
      if (isSafe && text === whole) return undefined;
      const { value, keepsShape } = result;
      return result.replace({
        text,
        media,
        value: value === undefined ? value : toJsonValue(value, text, keepsShape),
      });
    },
  };
}

/** JSON text by the rules for a value, if those hide something. Any other text stays as it was written. */
function* maskJson(text: string): Steps<string> {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    return text;
  }
  const shown = yield* show(value);
  return shown.safeCopy ? shown.text : text;
}
