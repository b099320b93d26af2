import { HintScanner } from './hints.js';
import type { Evidence, JsonFailure, JsonNode } from './json-node.js';
import { familyOf, shapeOf, Strength, strengthOf, templateOf } from './signals.js';
import { countUp } from './weigh-failures.js';

/** Grading is the dear part, and a shorter string is a name or a status. */
const SHORTEST_CHARS = 10;
const READ_CHARS = 2000;
const MAX_FAILURES = 2000;
/** How many are kept that are equal, differ in numbers, differ in what they quote, or only open alike. */
const MAX_ALIKE = [1, 3, 8, 60];
const REPEAT: JsonFailure = { weight: 0 };
const STRING = /"(?:[^"\\]|\\.)*"/g;
const OUTCOME = String.raw`[^"]{0,20}(?:status|state|result|outcome|conclusion|action|level|severity)"\s*:\s*`;
/** A field such as `error` or `failureCount` that is not empty, a failed outcome, or pino's or ESLint's level for errors. */
const FAILED = new RegExp(
  String.raw`[^"]{0,20}(?:err(?:or|s?")|fail|exception)[^"]{0,20}"?\s*:\s*(?:[1-9t]|"[^"]|[[{]\s*[^\s\]}])|` +
    String.raw`${OUTCOME}"(?:fail(?:ed|ure)?|error|fatal|critical)"|level"\s*:\s*[56]0\b|severity"\s*:\s*2\b`,
  'iy',
);
const PASSED = new RegExp(`${OUTCOME}"pass(?:ed)?"`, 'iy');

/** Finds the distinct failures among the items of a JSON text's arrays, as its values are read. */
export class JsonFailures {
  readonly all: JsonFailure[] = [];
  private readonly counts = new Map<string, number>();
  private hasHint = false;
  private readonly hints = new HintScanner((_, hintAt) => (this.hasHint = hintAt !== -1));

  constructor(private readonly text: string) {}

  /** Takes each value when it ends, and passes its evidence on to its container. */
  add(node: JsonNode, parent: JsonNode): void {
    const strength = node.kind === 'string' && node.end - node.start >= SHORTEST_CHARS ? this.grade(node) : 0;
    if (strength >= Strength.failure)
      node.evidence = { strength, cause: strength === Strength.cause ? node : undefined };
    if (node.key && this.opens(FAILED, node.key)) node.evidence ??= { strength: Strength.failure };
    else if (node.key && this.opens(PASSED, node.key)) (parent.evidence ??= { strength: 0 }).hasPassed = true;
    const { evidence } = node;
    if (!evidence || evidence.hasPassed) return void (node.evidence = undefined);
    if (parent.kind === 'array') evidence.failure ??= this.weigh(node, evidence);
    const outer = (parent.evidence ??= { strength: 0 });
    outer.strength = Math.max(outer.strength, evidence.strength);
    outer.cause ??= evidence.cause;
    if (evidence.failure && evidence.failure.weight > (outer.failure?.weight ?? -1))
      outer.failure = evidence.failure;
  }

  private opens(pattern: RegExp, key: JsonNode): boolean {
    pattern.lastIndex = key.start;
    return pattern.test(this.text);
  }

  private grade(node: JsonNode): number {
    const raw = this.rawOf(node);
    this.hints.scanBlock(raw, 0);
    this.hints.flush(raw.length);
    return this.hasHint ? strengthOf(raw.replace(/\\n|\\u001b\[[\d;]*m/g, ' '), '') : Strength.none;
  }

  /** Failures are told apart by their cause, or else by the sentences that they hold. */
  private weigh(node: JsonNode, { strength, cause }: Evidence): JsonFailure {
    if (this.all.length >= MAX_FAILURES) return REPEAT;
    const raw = this.rawOf(cause ?? node);
    const strings =
      cause || node.kind === 'string'
        ? [raw]
        : (raw.match(STRING) ?? []).filter((text) => text.includes(' ')).map((text) => text.slice(1, -1));
    const [message = '', place] = strings
      .join(' ')
      .replaceAll('\\"', '"')
      .split(/\\n +at /, 2);
    const shape = shapeOf(message);
    const template = templateOf(shape);
    const keys = [`=${message}${place}`, `#${shape}`, `~${template}`, familyOf(template)];
    if (keys.some((key, index) => (this.counts.get(key) ?? 0) >= MAX_ALIKE[index]!)) return REPEAT;
    const [, shapes, templates, family] = keys.map((key) => countUp(this.counts, key));
    const failure = { cause, weight: strength / (shapes! * templates! ** 2 * Math.sqrt(family!)) };
    this.all.push(failure);
    return failure;
  }

  private rawOf({ start, end }: JsonNode): string {
    return this.text.slice(start, Math.min(end, start + READ_CHARS));
  }
}
