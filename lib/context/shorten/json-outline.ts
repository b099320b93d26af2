import type { Steps } from '../pacing.js';
import type { JsonFailures } from './json-failures.js';
import type { JsonNode } from './json-node.js';

export const MAX_CHILDREN = 256;
const MAX_NODES = 30_000;
const SMALL_NODES = 50;
const KEPT_DEPTH = 24;
const MAX_DEPTH = 1000;

const NO_CHILDREN: JsonNode[] = [];

const SPACE = /[ \t\r\n\uFEFF]{1,65536}/y;
const LITERAL = /-?(?:0|[1-9]\d{0,400})(?:\.\d{1,400})?(?:[eE][+-]?\d{1,9})?|true|false|null/y;
// oxlint-disable-next-line no-control-regex -- JSON forbids them in a string
const STRING_PIECE = /(?:[^"\\\x00-\x1f]{1,128}|\\["\\/bfnrt]|\\u[\da-fA-F]{4}){1,512}/y;

function skip(pattern: RegExp, text: string, at: number): number {
  pattern.lastIndex = at;
  return pattern.test(text) ? pattern.lastIndex : at;
}

/**
 * The outline of a JSON array or object, or undefined if `text` is anything else.
 * `JSON.parse` would hold the event loop for as long as the text is large, and round its long numbers.
 */
export function* outlineJson(text: string, failures?: JsonFailures): Steps<JsonNode | undefined> {
  const top: JsonNode = newNode('array', 0, undefined, 0);
  const open = [top];
  let expected: 'value' | 'key' | 'colon' | 'comma' = 'value';
  let key: JsonNode | undefined;

  for (let at = 0, pauseAt = 0; at < text.length;) {
    if (at >= pauseAt) {
      yield;
      pauseAt = at + 16_384;
    }
    const char = text[at]!;
    const parent = open.at(-1)!;
    if (char <= ' ' || char === '\uFEFF') {
      if (at === (at = skip(SPACE, text, at))) return undefined;
    } else if (char === (parent.kind === 'array' ? ']' : '}')) {
      const isEmpty = parent.total === 0 && key === undefined;
      if (parent === top || (expected !== 'comma' && !isEmpty)) return undefined;
      open.pop()!.end = ++at;
      attach(parent, open.at(-1)!, open.length, failures);
      expected = 'comma';
    } else if (expected === 'comma' || expected === 'colon') {
      if (parent === top || char !== (expected === 'comma' ? ',' : ':')) return undefined;
      expected = expected === 'comma' && parent.kind === 'object' ? 'key' : 'value';
      at++;
    } else {
      const kind = char === '[' ? 'array' : char === '{' ? 'object' : char === '"' ? 'string' : 'literal';
      const isContainer = kind === 'array' || kind === 'object';
      if ((parent === top && !isContainer) || (expected === 'key' && kind !== 'string')) return undefined;
      const node = newNode(kind, at, key, parent.total);
      if (kind === 'string') {
        node.start = ++at;
        while (text[at] !== '"') {
          if (at === (at = skip(STRING_PIECE, text, at))) return undefined;
          if (text[at] !== '"') yield;
        }
        node.end = at++;
      } else if (kind === 'literal') {
        if (at === (node.end = at = skip(LITERAL, text, at))) return undefined;
      } else {
        if (open.push(node) > MAX_DEPTH) return undefined;
        at++;
      }
      if (expected === 'key') {
        key = node;
        expected = 'colon';
        continue;
      }
      parent.total++;
      if (!isContainer) attach(node, parent, open.length, failures);
      key = undefined;
      expected = kind === 'object' ? 'key' : kind === 'array' ? 'value' : 'comma';
    }
  }
  return open.length === 1 ? top.children[0] : undefined;
}

function newNode(kind: JsonNode['kind'], start: number, key: JsonNode | undefined, index: number): JsonNode {
  const children = kind === 'array' || kind === 'object' ? [] : NO_CHILDREN;
  return { kind, start, end: start, key, index, children, total: 0, size: 1, evidence: undefined };
}

/** Gives a value that has ended to its container, if it may be shown. */
function attach(node: JsonNode, parent: JsonNode, depth: number, failures?: JsonFailures): void {
  failures?.add(node, parent);
  const hasFailure = Boolean(node.evidence?.failure?.weight);
  if (node.index >= MAX_CHILDREN && !hasFailure) return;
  // Small values stay whole after large rows have used up the nodes: totals and cursors live there.
  const isCrowded = parent.size > MAX_NODES && node.size > SMALL_NODES && !hasFailure;
  if (isCrowded || depth > KEPT_DEPTH) Object.assign(node, { children: [], size: 1 });
  parent.children.push(node);
  parent.size += node.size;
}

/** The text that a string node holds, or at least its first `length` characters. */
export function* decodeString(text: string, node: JsonNode, length = Infinity): Steps<string> {
  const pieces: string[] = [];
  for (let at = node.start; at < node.end && at - node.start < 6 * length;) {
    yield;
    pieces.push(JSON.parse(`"${text.slice(at, (at = skip(STRING_PIECE, text, at)))}"`) as string);
  }
  return pieces.join('');
}
