/** `index`, or the one before it if a cut there would split a surrogate pair. */
export function safeCut(text: string, index: number): number {
  return index > 0 && (text.codePointAt(index - 1) ?? 0) > 0xffff ? index - 1 : index;
}

/** At most `length` characters of `text`, and an ellipsis if it had more. */
export function clip(text: string, length: number): string {
  return text.length <= length ? text : `${text.slice(0, safeCut(text, length))}…`;
}

/** Model providers refuse a request that holds half a surrogate pair. */
export function wellFormed(text: string): string {
  return text.replace(/\p{Cs}/gu, '\uFFFD');
}

/** A copy to keep. In V8 a slice holds its whole parent in memory, and the parent may be 100 MB. */
export function detached(text: string): string {
  return structuredClone(text);
}

/** `text` in pieces of at most `length` characters. */
export function* slices(text: string, length: number): Generator<string> {
  for (let start = 0; start < text.length;) {
    const end = safeCut(text, start + length);
    yield text.slice(start, end);
    start = end;
  }
}

export function countNewlines(text: string): number {
  let count = 0;
  for (let at = text.indexOf('\n'); at !== -1; at = text.indexOf('\n', at + 1)) count++;
  return count;
}

/** At most `length` characters of `text`. It ends inside a line only if the last line end would waste half of them. */
export function headOf(text: string, length: number): string {
  if (length >= text.length) return text;
  const head = text.slice(0, safeCut(text, length));
  const lineEnd = head.lastIndexOf('\n') + 1;
  return lineEnd > length / 2 ? head.slice(0, lineEnd) : head;
}
