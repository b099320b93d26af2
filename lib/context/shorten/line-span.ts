/** A line of a text: its number from 1, and its offsets, without the newline. */
export interface LineSpan {
  number: number;
  start: number;
  end: number;
}

const BATCH_CHARS = 16_384;

/** Calls `onLine` for each line, in steps, and gives their count. */
export function* eachLine(text: string, onLine: (line: LineSpan) => void): Generator<void, number> {
  let number = 0;
  for (let start = 0, pauseAt = 0; start < text.length;) {
    if (start >= pauseAt) {
      yield;
      pauseAt = start + BATCH_CHARS;
    }
    const newline = text.indexOf('\n', start);
    const end = newline === -1 ? text.length : newline;
    onLine({ number: ++number, start, end });
    start = end + 1;
  }
  return number;
}
