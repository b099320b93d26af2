import { withTimeout } from '../../core/util/promises.js';

/** What `CellRouter.askAll` gathered. Each cell is in one of the lists, in the order of `cells`. */
export interface CellAnswers<T> {
  results: { cell: string; value: T }[];
  failed: { cell: string; error: unknown }[];
}

export type AskCell<T> = (cell: string, signal: AbortSignal) => T | PromiseLike<T>;

export async function askAll<T>(
  cells: string[],
  ask: AskCell<T>,
  timeoutMs: number,
): Promise<CellAnswers<T>> {
  const outcomes = await Promise.allSettled(
    cells.map(async (cell) => {
      const controller = new AbortController();
      return withTimeout<T>(Promise.resolve(ask(cell, controller.signal)), timeoutMs, () => {
        controller.abort(
          new DOMException(`Cell ${cell} gave no answer within ${timeoutMs} ms.`, 'TimeoutError'),
        );
        throw controller.signal.reason;
      });
    }),
  );
  const answers: CellAnswers<T> = { results: [], failed: [] };
  for (const [index, outcome] of outcomes.entries()) {
    const cell = cells[index]!;
    if (outcome.status === 'fulfilled') answers.results.push({ cell, value: outcome.value });
    else answers.failed.push({ cell, error: outcome.reason });
  }
  return answers;
}
