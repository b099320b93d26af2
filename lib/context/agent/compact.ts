import { withTimeout } from '../../core/util/promises.js';
import type { OutputCapper } from '../output-capper.js';
import { paced } from '../pacing.js';
import type { ScopedSettings } from './agent-options.js';
import { excerptSummary } from './excerpt-summary.js';
import { heldSteps, measureMessage, totalTokens, transcript, type Entry } from './history.js';
import type { AgentMessage } from './message.js';

/** Room for the summary's notice and path, and a few lines. */
const SMALLEST_SUMMARY_TOKENS = 100;

/** Replaces the oldest steps with a summary. Throws if the history cannot be brought within the budget. */
export async function compact(
  entries: readonly Entry[],
  settings: ScopedSettings,
  capper: OutputCapper,
): Promise<Entry[]> {
  const { budgetTokens, scope } = settings;
  const leaving = stepsToEvict(entries, budgetTokens);
  const evicted = entries.filter((entry) => leaving.has(entry.step));
  const kept = entries.filter((entry) => !leaving.has(entry.step));
  const room = Math.min(budgetTokens - totalTokens(kept), totalTokens(evicted) - 1);
  if (room <= 0) throw new RangeError('The messages that must stay fill the budget.');

  const artifactPath = await capper.save(await paced(transcript(evicted, capper)), scope);
  const heading = `[Summary of ${evicted.length} earlier messages. ${artifactPath ? `Full text: ${artifactPath} ` : 'Their full text was not saved.'}]`;
  const summaryOf = (summary: string): AgentMessage => ({
    role: 'user',
    content: `${heading}\n${summary}`,
    ...(artifactPath && { artifactPath }),
  });
  // Half of what is free, so that the next message does not overflow at once.
  const target = Math.floor((room - (await measureMessage(summaryOf(''), capper))) / 2);
  if (target < 1) throw new RangeError('The messages that must stay leave no room for a summary.');

  let failure: unknown;
  for (const maxTokens of [target, Math.ceil(target / 2)]) {
    try {
      const summary = settings.summarize
        ? capper.redact(await askSummariser(evicted, maxTokens, settings))
        : await excerptSummary(evicted, maxTokens, capper);
      const message = Object.freeze(summaryOf(summary));
      const tokens = await measureMessage(message, capper, room);
      if (tokens > room)
        throw new RangeError(`The summary has ${tokens} tokens, and there is room for ${room}.`);
      const entry: Entry = { message, tokens, step: Symbol(), origin: 'summary' };
      return kept.toSpliced(entries.indexOf(evicted[0]!), 0, entry);
    } catch (error) {
      failure = error;
    }
  }
  throw failure;
}

/** The oldest steps, until the rest take half of the budget that is not held. The newest goes only if it must. */
function stepsToEvict(entries: readonly Entry[], budgetTokens: number): Set<symbol> {
  const held = heldSteps(entries);
  const sizes = new Map<symbol, number>();
  for (const { step, tokens } of entries)
    if (!held.has(step)) sizes.set(step, (sizes.get(step) ?? 0) + tokens);
  const free = budgetTokens - totalTokens(entries.filter((entry) => held.has(entry.step)));
  let staying = [...sizes.values()].reduce((sum, tokens) => sum + tokens, 0);

  const leaving = new Set<symbol>();
  for (const [step, tokens] of sizes) {
    const isNewest = step === entries.at(-1)!.step;
    if (staying <= (isNewest ? free - SMALLEST_SUMMARY_TOKENS : free / 2)) break;
    leaving.add(step);
    staying -= tokens;
  }
  return leaving;
}

async function askSummariser(evicted: Entry[], maxTokens: number, settings: ScopedSettings): Promise<string> {
  const controller = new AbortController();
  const messages = evicted.map((entry) => entry.message);
  const asked = Promise.resolve(settings.summarize!(messages, { maxTokens, signal: controller.signal }));
  const summary = await withTimeout(asked, settings.summarizeTimeout, () => {
    controller.abort(new Error(`summarize took more than ${settings.summarizeTimeout} ms.`));
    throw controller.signal.reason;
  });
  if (typeof summary !== 'string') throw new TypeError('summarize must return a string.');
  return summary;
}
