const LABEL_KEYS = new Set(['type', 'status']);

/**
 * The value to send for a JSON result whose text was redacted or shortened, or undefined if it must go as text.
 * The notice ends its longest string. A shape that is always kept holds, at worst, nothing but the notice.
 */
export function toJsonValue(original: unknown, text: string, keepsShape?: 'if-possible' | 'always'): unknown {
  const { value, notice } = parseShortened(text);
  if (value !== undefined && notice === undefined) return value;
  if (keepsShape !== 'always')
    return keepsShape && hasShapeOf(original, value) ? withNotice(value, notice) : undefined;
  const shorter = withoutCounts(value);
  const isValid = hasShapeOf(original, shorter, { mayLoseItems: true });
  return withNotice(isValid ? shorter : emptied(original), notice);
}

function parseShortened(text: string): { value?: unknown; notice?: string } {
  const lastLine = text.slice(text.lastIndexOf('\n') + 1);
  const notice = lastLine.startsWith('[Shortened.') ? lastLine : undefined;
  try {
    return { value: JSON.parse(text.slice(0, text.length - (notice?.length ?? 0))), notice };
  } catch {
    return { notice };
  }
}

function hasShapeOf(original: unknown, value: unknown, { mayLoseItems = false } = {}): boolean {
  if (!isContainer(original) || !isContainer(value)) return typeof original === typeof value;
  const same = (a: unknown, b: unknown): boolean => hasShapeOf(a, b, { mayLoseItems });
  if (Array.isArray(original) && Array.isArray(value)) {
    if (mayLoseItems) return value.every((item) => original.some((other) => same(other, item)));
    return original.length === value.length && original.every((item, index) => same(item, value[index]));
  }
  const keys = Object.keys(original).filter((key) => original[key] !== undefined);
  return keys.length === Object.keys(value).length && keys.every((key) => same(original[key], value[key]));
}

/** A shortened array ends with a string that counts what it lost. */
function withoutCounts(value: unknown): unknown {
  if (!Array.isArray(value)) return mapValues(value, withoutCounts);
  return value.filter((item) => typeof item !== 'string' || !item.startsWith('…')).map(withoutCounts);
}

function emptied(value: unknown, key = ''): unknown {
  if (typeof value === 'string') return LABEL_KEYS.has(key) ? value : '';
  return Array.isArray(value) ? value.slice(0, 1).map((item) => emptied(item)) : mapValues(value, emptied);
}

function withNotice(value: unknown, notice: string | undefined): unknown {
  if (notice === undefined) return value;
  const root = { value };
  const containers: Record<string, unknown>[] = [root];
  let longest: { container: Record<string, unknown>; key: string; text: string } | undefined;
  for (const container of containers) {
    for (const [key, text] of Object.entries(container)) {
      if (isContainer(text)) containers.push(text);
      if (typeof text === 'string' && !LABEL_KEYS.has(key) && text.length > (longest?.text.length ?? -1))
        longest = { container, key, text };
    }
  }
  if (!longest) return undefined;
  longest.container[longest.key] = `${longest.text}\n${notice}`;
  return root.value;
}

function mapValues(value: unknown, map: (inner: unknown, key: string) => unknown): unknown {
  if (!isContainer(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, map(inner, key)]));
}

function isContainer(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null;
}
