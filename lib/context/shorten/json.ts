import type { Steps } from '../pacing.js';
import { clip, wellFormed } from '../text.js';
import type { TokenMeter } from '../token-meter.js';
import type { Draft, Shortener } from './excerpt.js';
import { JsonFailures } from './json-failures.js';
import type { JsonFailure, JsonNode } from './json-node.js';
import { decodeString, MAX_CHILDREN, outlineJson } from './json-outline.js';
import { FILE_AND_LINE } from './log-lines.js';
import { shortenLog } from './log.js';

/** How much of each value a draft shows. */
interface Detail {
  items: number;
  keys: number;
  stringTokens: number;
  depth: number;
  failures: Set<JsonFailure | undefined>;
}

const KEY_CHARS = 120;
const CHARS_PER_TOKEN = 4;
/** A string this long is likely a log, as in `{ exitCode, stdout }`, and is shortened like one. */
const LOG_CHARS = 2000;
const LEVELS = 128;
/** The lowest level that shows every key. */
const PLAIN_LEVEL = 8;
/** What is left shows how the other items look. */
const FAILURES_SHARE = 0.9;
const CAUSE_CHARS = 1000;
const THROUGH_LOCATION = new RegExp(`^[^]{0,${CAUSE_CHARS}}?${FILE_AND_LINE.source}[\\d:,)]*`);

/** JSON of the same shape. An array keeps its distinct failures and its first items, with the count of them all. */
export const shortenJson: Shortener = function* (text, maxTokens, meter) {
  const failures = new JsonFailures(text);
  const root = yield* outlineJson(text, failures);
  if (!root) return undefined;
  const excerpt = new JsonExcerpt(text, root, maxTokens, meter);
  const ranked = failures.all.sort((a, b) => b.weight - a.weight);

  return function* (tokens) {
    const draft = (count: number, level: number, limit: number): Steps<string | undefined> =>
      excerpt.draft({ ...detailAt(level, tokens), failures: new Set(ranked.slice(0, count)) }, limit);
    const most = yield* highest(ranked.length, (count) => draft(count, PLAIN_LEVEL, tokens * FAILURES_SHARE));
    for (const count of [Math.max(1, most?.at ?? 0), 0]) {
      const best = yield* highest(LEVELS, (level) => draft(count, level, tokens));
      if (best) return best.json;
    }
    return '';
  };
};

/** The highest number up to `max` for which `draft` gives something, by bisection. */
function* highest(
  max: number,
  draft: (at: number) => Steps<string | undefined>,
): Steps<{ at: number; json: string } | undefined> {
  let best;
  for (let low = 0, high = max; low <= high;) {
    const at = (low + high) >> 1;
    const json = yield* draft(at);
    if (json === undefined) high = at - 1;
    else [best, low] = [{ at, json }, at + 1];
  }
  return best;
}

class JsonExcerpt {
  private readonly logs = new Map<JsonNode, Draft>();

  constructor(
    private readonly text: string,
    private readonly root: JsonNode,
    private readonly maxTokens: number,
    private readonly meter: TokenMeter,
  ) {}

  /** Gives undefined if it is over `tokens`. */
  *draft(detail: Detail, tokens: number): Steps<string | undefined> {
    const json = yield* this.render(this.root, detail, { chars: tokens * 12 }, 0);
    return json !== undefined && (yield* this.meter.measure(json, tokens)).fits ? json : undefined;
  }

  /** Gives undefined as soon as it has written more than could fit. */
  private *render(
    node: JsonNode,
    detail: Detail,
    room: { chars: number },
    depth: number,
  ): Steps<string | undefined> {
    if (node.kind === 'literal' || node.kind === 'string') {
      const json =
        node.kind === 'string'
          ? yield* this.renderString(node, detail)
          : this.text.slice(node.start, node.end);
      return (room.chars -= json.length + 1) < 0 ? undefined : json;
    }
    const isArray = node.kind === 'array';
    const shown = childrenToShow(node, detail, depth);
    const parts: string[] = [];
    let next = 0;
    for (const child of shown) {
      yield;
      if (isArray && child.index > next) parts.push(`"… ${child.index - next} more"`);
      next = child.index + 1;
      const json = yield* this.render(child, detail, room, depth + 1);
      if (json === undefined) return undefined;
      const key =
        child.key &&
        JSON.stringify(clip(yield* decodeString(this.text, child.key, KEY_CHARS + 1), KEY_CHARS));
      room.chars -= (key?.length ?? 0) + 2;
      parts.push(key ? `${key}:${json}` : json);
    }
    const more = node.total - shown.length;
    const after = node.total > next ? `${node.total - next} more, ` : '';
    if (more > 0)
      parts.push(
        isArray ? `"… ${after}${node.total} in total"` : `"…":"${more} more keys, ${node.total} in total"`,
      );
    return isArray ? `[${parts.join(',')}]` : `{${parts.join(',')}}`;
  }

  private *renderString(node: JsonNode, { stringTokens: tokens, failures }: Detail): Steps<string> {
    const length = node.end - node.start;
    const chars = tokens * CHARS_PER_TOKEN;
    if (length <= chars) return `"${this.text.slice(node.start, node.end)}"`;
    if (node.evidence?.cause && [...failures].some((failure) => failure?.cause === node)) {
      const head = yield* decodeString(this.text, node, 2 * CAUSE_CHARS);
      const needed = THROUGH_LOCATION.exec(head)?.[0].length ?? CAUSE_CHARS / 4;
      if (needed > chars) return JSON.stringify(clip(head, needed));
    }
    if (length < LOG_CHARS) return JSON.stringify(clip(yield* decodeString(this.text, node), chars));
    let log = this.logs.get(node);
    if (!log) {
      log = (yield* shortenLog(yield* decodeString(this.text, node), this.maxTokens, this.meter))!;
      this.logs.set(node, log);
    }
    return JSON.stringify(wellFormed(yield* log(tokens)) || '…');
  }
}

/** Beside a failure, an array's other items come only once there is room for more than one. */
function childrenToShow({ kind, children }: JsonNode, detail: Detail, depth: number): JsonNode[] {
  const fails = ({ evidence }: JsonNode): boolean => detail.failures.has(evidence?.failure);
  const items = detail.items - (children.some(fails) ? 1 : 0);
  const first = depth >= detail.depth ? 0 : kind === 'array' ? items : detail.keys;
  return children.filter((child) => child.index < first || fails(child));
}

/** Low levels give up depth and keys; above them, rows and strings grow together. */
function detailAt(level: number, tokens: number): Omit<Detail, 'failures'> {
  if (level < PLAIN_LEVEL) return { items: 1, keys: 4 + 4 * level, stringTokens: 12, depth: 1 + level };
  const share = (level - PLAIN_LEVEL) / (LEVELS - PLAIN_LEVEL);
  const items = Math.round(MAX_CHILDREN ** share);
  return {
    items,
    keys: Math.max(40, 4 * items),
    stringTokens: Math.round(16 * Math.max(1, tokens / 16) ** share),
    depth: Infinity,
  };
}
