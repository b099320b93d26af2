import type { OutputCapper } from '../output-capper.js';
import { paced, type Steps } from '../pacing.js';
import type { Redact } from '../redact.js';
import { show } from '../to-text.js';
import type { AgentMessage } from './message.js';

/** What providers add around each message, near enough. */
export const MESSAGE_OVERHEAD_TOKENS = 4;

/** A message, and where it came from. */
export interface Sourced {
  message: Readonly<AgentMessage>;
  /** Absent for a message from `add` or from an SDK's history. */
  origin?: 'pin' | 'instructions' | 'summary';
  /** Its place in the history that an SDK offered. */
  index?: number;
  /** The SDK's own form of a restored message, as JSON. */
  native?: { format: string; json: string };
}

export interface Entry extends Sourced {
  tokens: number;
  /** Shared by a message that calls tools and by their results. Providers refuse one without the other. */
  step: symbol;
  /** A result of the latest step, uncut, in case the results that follow need some of its room. */
  raw?: string;
}

export function totalTokens(entries: readonly Entry[]): number {
  return entries.reduce((sum, entry) => sum + entry.tokens, 0);
}

export function stepOf(message: AgentMessage, entries: readonly Entry[]): symbol {
  if (message.role !== 'tool') return Symbol();
  const caller =
    entries.findLast((entry) => entry.message.toolCalls?.some(({ id }) => id === message.toolCallId)) ??
    entries.findLast((entry) => entry.message.role === 'assistant');
  return caller?.step ?? entries.findLast((entry) => entry.message.role === 'tool')?.step ?? Symbol();
}

/** `limit` only spares the work of counting all of a message that could never fit. */
export async function measureMessage(
  message: AgentMessage,
  capper: OutputCapper,
  limit?: number,
): Promise<number> {
  const { tokens, fits } = await capper.measure(await paced(bodyOf(message)), limit);
  return (fits ? tokens : Math.max(tokens, limit!)) + MESSAGE_OVERHEAD_TOKENS;
}

/** The steps that cannot leave: pinned ones, and those whose results are still to come. */
export function heldSteps(entries: readonly Entry[]): Set<symbol> {
  const pinned = entries.filter(({ message }) => isPinned(message)).map(({ step }) => step);
  return new Set([...pinned, ...unansweredSteps(entries)]);
}

export function unansweredSteps(entries: readonly Entry[]): symbol[] {
  const awaited = new Map<symbol, number>();
  for (const { message, step } of entries) {
    const change = message.role === 'tool' ? -1 : (message.toolCalls?.length ?? 0);
    awaited.set(step, (awaited.get(step) ?? 0) + change);
  }
  return [...awaited].filter(([, results]) => results > 0).map(([step]) => step);
}

/** Results and summaries are redacted as they enter. A second pass could damage the paths in them. */
export function isRedacted({ message, origin }: Sourced): boolean {
  return message.role === 'tool' || origin === 'summary';
}

export function isPinned(message: AgentMessage): boolean {
  return message.pinned ?? message.role === 'system';
}

/** History as it is saved: plain text, so that the artifact tools can page and search it by line. */
export function* transcript(entries: readonly Entry[], capper: OutputCapper): Steps<string> {
  const parts = ['# History, format 1'];
  for (const entry of entries) {
    const { message } = entry;
    const redact = isRedacted(entry) ? undefined : (text: string): string => capper.redact(text);
    const speaker = [message.role, message.tool, message.toolCallId].filter(Boolean).join(' ');
    parts.push(`## ${speaker}: ${yield* bodyOf(message, redact)}`);
  }
  return `${parts.join('\n')}\n`;
}

export function* bodyOf({ content, toolCalls = [] }: AgentMessage, redact?: Redact): Steps<string> {
  const parts = content === '' ? [] : [redact?.(content) ?? content];
  for (const { id, name, input } of toolCalls)
    parts.push(`${name}(${(yield* show(input, redact)).text}) ${id}`);
  return parts.join('\n');
}
