import { BulkheadConfigError } from '../core/model/config-error.js';
import { relaxed, type Property } from './property.js';

const MOST_PLACEHOLDERS = 100;
const LONGEST_VALUE = 10_000;

/**
 * The property's value with each `${NAME}` and `${NAME:default}` filled in. As in Spring, the environment
 * comes first, then the file's own `values`, then the default.
 */
export function fillPlaceholders({ key, value }: Property, values: Map<string, string>): string {
  let filled = 0;

  function fill(text: string): string {
    if (filled > MOST_PLACEHOLDERS || text.length > LONGEST_VALUE)
      throw new BulkheadConfigError(
        `${key} takes over ${MOST_PLACEHOLDERS} placeholders or ${LONGEST_VALUE} characters. Look for one that refers to itself.`,
      );
    const start = text.indexOf('${');
    if (start === -1) return text;
    const end = findOutsideBraces(text, '}', start + 2);
    if (end === -1) throw new BulkheadConfigError(`${key} has a placeholder with no closing brace.`);
    filled++;
    return text.slice(0, start) + lookUp(text.slice(start + 2, end)) + fill(text.slice(end + 1));
  }

  function lookUp(placeholder: string): string {
    const colon = findOutsideBraces(placeholder, ':', 0);
    const name = fill(colon === -1 ? placeholder : placeholder.slice(0, colon)).trim();
    const found = fromEnvironment(name) ?? values.get(relaxed(name));
    if (found === undefined && colon === -1)
      throw new BulkheadConfigError(
        `${key} needs \${${name}}, which is neither in the environment nor in the file. Set it, or give a default: \${${name}:10}.`,
      );
    return fill(found ?? placeholder.slice(colon + 1));
  }

  return fill(value).trim();
}

/** `order.max-calls` is also found as `ORDER_MAXCALLS` and `ORDER_MAX_CALLS`. */
export function fromEnvironment(name: string): string | undefined {
  const upper = name.toUpperCase().replaceAll('.', '_');
  const spelling = [name, upper.replaceAll('-', ''), upper.replaceAll('-', '_')].find((candidate) =>
    Object.hasOwn(process.env, candidate),
  );
  return spelling === undefined ? undefined : process.env[spelling];
}

function findOutsideBraces(text: string, wanted: string, from: number): number {
  for (let at = from, depth = 0; at < text.length; at++) {
    if (text[at] === wanted && depth === 0) return at;
    if (text[at] === '{') depth++;
    if (text[at] === '}') depth--;
  }
  return -1;
}
