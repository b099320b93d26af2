import type { OutputCapper } from '../output-capper.js';
import { paced, type Steps } from '../pacing.js';
import { shorten } from '../shorten/shorten.js';
import { safeCut, wellFormed } from '../text.js';
import type { TokenMeter } from '../token-meter.js';
import { bodyOf, type Entry } from './history.js';

const TOOLS_HEADING = '[From tools]';
/** A note of this length is kept whole or not at all. */
const SHORT_NOTE_CHARS = 300;
const SHORTEST_CUT_CHARS = 40;
/** Long notes leave this much, so that the tools' errors still show. */
const TOOL_TOKENS = 100;

/** A summary that needs no model: what the user and the agent said, then an excerpt of the tools in the room left. */
export async function excerptSummary(
  evicted: readonly Entry[],
  maxTokens: number,
  capper: OutputCapper,
): Promise<string> {
  const meter = await capper.loadMeter();
  const { notes, toolText } = await paced(sortText(evicted, capper));
  const said = await paced(fitNotes(notes, maxTokens, meter));
  const room = maxTokens - said.tokens - (await capper.measure(`\n${TOOLS_HEADING}\n`)).tokens;
  const tools =
    room > 0 && toolText && (await shorten(toolText, { maxTokens: room, kind: 'log' }, meter)).text;
  return tools ? `${said.text}\n${TOOLS_HEADING}\n${tools}` : said.text;
}

/** Each note is one line, so that the next summary can take over those of this one. */
function* sortText(
  entries: readonly Entry[],
  capper: OutputCapper,
): Steps<{ notes: string[]; toolText: string }> {
  const redact = (text: string): string => capper.redact(text);
  const notes: string[] = [];
  const tools: string[] = [];
  for (const { message, origin } of entries) {
    const { role, content } = message;
    if (origin === 'summary') {
      const [, ...lines] = content.split('\n');
      const end = lines.includes(TOOLS_HEADING) ? lines.indexOf(TOOLS_HEADING) : lines.length;
      notes.push(...lines.slice(0, end));
      tools.push(lines.slice(end + 1).join('\n'));
    } else if (role === 'tool') {
      tools.push(content);
    } else {
      if (content.trim()) notes.push(`${role}: ${redact(content).replace(/\s+/g, ' ').trim()}`);
      tools.push(yield* bodyOf({ ...message, content: '' }, redact));
    }
  }
  return { notes: [...new Set(notes)].filter(Boolean), toolText: tools.filter(Boolean).join('\n') };
}

/** All notes if they fit. Otherwise long ones lose their middle, and then the oldest go, the user's last. */
function* fitNotes(
  notes: string[],
  maxTokens: number,
  meter: TokenMeter,
): Steps<{ text: string; tokens: number }> {
  const draft = (kept: string[], chars: number): string =>
    wellFormed(kept.map((note) => cutMiddle(note, Math.max(chars, SHORTEST_CUT_CHARS))).join('\n'));
  const whole = draft(notes, Infinity);
  const { tokens, fits } = yield* meter.measure(whole, maxTokens);
  if (fits) return { text: whole, tokens };

  const room = maxTokens - Math.min(TOOL_TOKENS, maxTokens >> 1);
  const cut = yield* meter.fit(room, maxTokens * 4, (chars) => draft(notes, chars));
  if (cut) return cut;

  const isUsers = (note: string): boolean => note.startsWith('user: ');
  const byWorth = [...notes.filter((note) => !isUsers(note)), ...notes.filter(isUsers)].reverse();
  const fewer = yield* meter.fit(maxTokens, notes.length, (count) => {
    const kept = new Set(byWorth.slice(0, count));
    return draft(
      notes.filter((note) => kept.has(note)),
      0,
    );
  });
  return fewer ?? { text: '', tokens: 0 };
}

function cutMiddle(note: string, chars: number): string {
  if (note.length <= Math.max(chars, SHORT_NOTE_CHARS)) return note;
  const half = chars >> 1;
  return `${note.slice(0, safeCut(note, half))} … ${note.slice(safeCut(note, note.length - half))}`;
}
