import type { Cap, OutputCapper } from './output-capper.js';
import { paced, type Steps } from './pacing.js';
import { slices } from './text.js';
import { isPlainObject, toText } from './to-text.js';
import type { Measure } from './token-meter.js';
import { trimStructured, type OutputSchema } from './trim-structured.js';

interface Block {
  type: string;
  text?: string;
  resource?: { text?: string };
}

/** The MCP SDK's `CallToolResult`, as far as it is read here. */
interface McpResult {
  content?: Block[];
  structuredContent?: unknown;
  isError?: boolean;
}

const BLOCK_TYPES = new Set<unknown>(['text', 'image', 'audio', 'resource', 'resource_link']);
const RESULT_KEYS = new Set(['content', 'structuredContent', 'isError', '_meta']);
/** Without it a model would repeat a call that has had its effect. */
const SUCCEEDED = 'The call succeeded, but its result is too large. ';

const textOf = (block: Block): string | undefined => block.text ?? block.resource?.text;
const isLink = (block: Block): boolean => block.type === 'resource_link';

/** Strict, because a page of rows often has a `content` array too, and would then pass uncapped. */
export function isMcpResult(value: unknown): value is object {
  if (!isPlainObject(value) || !Array.isArray(value.content)) return false;
  const isBlock = (block: unknown): boolean =>
    isPlainObject(block) &&
    BLOCK_TYPES.has(block.type) &&
    (block.type !== 'text' || typeof block.text === 'string');
  return Object.keys(value).every((key) => RESULT_KEYS.has(key)) && value.content.every(isBlock);
}

/** Holds a result's text, links and `structuredContent` together to the cap. Binary content passes as it is. */
export async function capResult(
  given: McpResult,
  capper: OutputCapper,
  cap: Cap,
  schema?: OutputSchema,
): Promise<McpResult> {
  const shown = await capper.show(given.structuredContent, cap);
  const result = await redactBlocks(
    shown.safeCopy ? { ...given, structuredContent: shown.safeCopy() } : given,
    capper,
    cap,
  );
  // `redact` can leave text that is no longer JSON.
  const isBroken = typeof result.structuredContent !== typeof given.structuredContent;
  const { content = [], structuredContent } = result;
  const { maxTokens, scope } = cap;
  const measured = async (text: string): Promise<Measure & { text: string }> => ({
    text,
    ...(await capper.measure(text, maxTokens)),
  });
  const prose = await measured(content.flatMap((block) => textOf(block) ?? []).join('\n'));
  const links = await measured(await paced(linesOf(content.filter(isLink))));
  const json = await measured(shown.text);
  const rawTokens = prose.tokens + links.tokens + json.tokens;
  if (!isBroken && prose.fits && links.fits && json.fits && rawTokens <= maxTokens) {
    capper.record(cap, rawTokens, { tokens: rawTokens, truncated: false });
    capper.counted.add(prose.text, { tool: cap.tool, truncated: false });
    return result;
  }

  // The other half is for the text, which carries the notice.
  const room = maxTokens >> 1;
  const keepsJson = !isBroken && json.fits && json.tokens <= room;
  const structured = keepsJson
    ? { value: structuredContent, tokens: json.tokens }
    : isBroken
      ? undefined
      : await trimStructured(structuredContent, room, capper, schema);
  const jsonTokens = structured?.tokens ?? 0;
  const keepsLinks = links.fits && jsonTokens + links.tokens <= room;
  const keptTokens = jsonTokens + (keepsLinks ? links.tokens : 0);
  const needsJson = !keepsJson && !(await paced(repeatsJson(prose.text, json.text)));
  const whole = [prose.text, !keepsLinks && links.text, needsJson && json.text].filter(Boolean).join('\n');
  const remark = structured || result.isError ? '' : SUCCEEDED;
  const short = await capper.shorten(
    whole,
    { ...cap, maxTokens: maxTokens - keptTokens },
    await capper.save(whole, scope),
    remark,
  );
  capper.record(cap, rawTokens, { ...short, tokens: short.tokens + keptTokens });
  capper.counted.add(short.text, { tool: cap.tool, truncated: true });

  const kept = content.filter((block) => (isLink(block) ? keepsLinks : textOf(block) === undefined));
  const capped: McpResult = {
    ...result,
    content: [{ type: 'text', text: short.text }, ...kept],
    structuredContent: structured?.value,
  };
  if (capped.structuredContent === undefined) delete capped.structuredContent;
  // Only an error may leave out the structured value that a tool has declared.
  return structured ? capped : { ...capped, isError: true };
}

/**
 * For a tool that has declared the schema of its value. Gives the value if it is within the cap, and otherwise an MCP
 * result whose `structuredContent` is the value with fewer rows, and whose text says so.
 */
export async function capStructured(
  value: unknown,
  capper: OutputCapper,
  cap: Cap,
  schema?: OutputSchema,
): Promise<unknown> {
  const result = await capResult({ structuredContent: value }, capper, cap, schema);
  return result.content ? result : result.structuredContent;
}

async function redactBlocks(result: McpResult, capper: OutputCapper, cap: Cap): Promise<McpResult> {
  const content: Block[] = [];
  for (const block of result.content ?? []) {
    const text = textOf(block);
    const { text: shown, safeCopy } = await capper.show(isLink(block) ? block : text, cap);
    if (!safeCopy) content.push(block);
    else if (block.resource) content.push({ ...block, resource: { ...block.resource, text: shown } });
    else if (text !== undefined) content.push({ ...block, text: shown });
    else {
      const link = safeCopy();
      content.push(typeof link === 'string' ? { type: 'text', text: link } : (link as Block));
    }
  }
  return content.every((block, index) => block === result.content![index]) ? result : { ...result, content };
}

function* linesOf(links: Block[]): Steps<string> {
  const lines: string[] = [];
  for (const link of links) lines.push(yield* toText(link));
  return lines.join('\n');
}

/** Servers usually repeat the structured value as text, often indented. */
function* repeatsJson(text: string, json: string): Steps<boolean> {
  let at = 0;
  for (const piece of slices(text, 65_536)) {
    yield;
    for (let index = 0; index < piece.length; index++) {
      if (piece[index] === json[at]) at++;
      else if (piece[index]! > ' ') return false;
    }
  }
  return at === json.length;
}
