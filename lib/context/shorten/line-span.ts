/** A line of a text: its number from 1, and its offsets, without the newline. */
export interface LineSpan {
  number: number;
  start: number;
  end: number;
}
