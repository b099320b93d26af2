import { Strength, strengthOf } from './signals.js';

/* oxlint-disable no-control-regex -- terminal codes are what these remove */
const TERMINAL_CODE =
  /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]{0,2048}(?:\x07|\x1b\\)|[()][0-9A-Za-z]|[=>78M])/g;
const REDRAW = /\r|\x1b\[[01]?G|\x08{2,}/;
const CONTROL = /[\x07\x08\r\x1b]/;
/* oxlint-enable no-control-regex */
const EVERY_CONTROL = new RegExp(CONTROL, 'g');
/** What CI runners add for their own log viewers: folds, timers and a timestamp on every line. */
const RUNNER_MARK =
  /^(?:(?:travis_(?:fold|time)|section_(?:start|end)):\S*|\d{4}-\d\d-\d\dT[\d:]{8}\.\d{7}Z(?: |$)|(?:##\[|::)endgroup(?:\]|::))/;

/** Whether a piece of text was written for a terminal or a CI runner's viewer. Any other text is data. */
export function isTerminalOutput(piece: string): boolean {
  return piece.includes('\x1b[') || piece.includes('Z ##[');
}

/** A line as it is stored, less the CR of a CRLF. */
export function storedLine(raw: string): string {
  return raw.endsWith('\r') ? raw.slice(0, -1) : raw;
}

/** A line as a terminal would leave it: no colour codes, and of its redraws only the last and any that failed. */
export function cleanLine(raw: string): string {
  const line = raw.trimEnd();
  if (!CONTROL.test(line)) return line.replace(RUNNER_MARK, '');
  const draws = line.split(REDRAW).map(plain).filter(Boolean);
  const last = draws.pop() ?? '';
  return [...draws.filter((draw) => strengthOf(draw, '') >= Strength.failure), last].join(' ');
}

/** A line without its terminal codes and runner's mark, and the way back from an offset in it to one in `raw`. */
export function visibleText(raw: string): { text: string; rawOffset: (offset: number) => number } {
  const uncoloured = raw.replace(TERMINAL_CODE, '');
  const markChars = RUNNER_MARK.exec(uncoloured)?.[0].length ?? 0;
  const codes = uncoloured === raw ? [] : [...raw.matchAll(TERMINAL_CODE)];
  const rawOffset = (offset: number): number => {
    let at = offset + markChars;
    for (const code of codes) {
      if (code.index > at) break;
      at += code[0].length;
    }
    return at;
  };
  return { text: uncoloured.slice(markChars), rawOffset };
}

function plain(draw: string): string {
  return draw.replace(TERMINAL_CODE, '').replace(EVERY_CONTROL, '').replace(RUNNER_MARK, '').trimEnd();
}
