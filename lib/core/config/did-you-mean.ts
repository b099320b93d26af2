import { distance } from 'fastest-levenshtein';

/** The sentence that ends an "unknown name" message, with a leading space; empty when no known name is near. */
export function didYouMean(name: string, known: Iterable<string>): string {
  const typed = simplify(name);
  const [nearest] = [...known]
    .map((candidate) => ({ candidate, edits: editsIfNear(typed, simplify(candidate)) }))
    .filter(({ edits }) => edits < Infinity)
    .sort((a, b) => a.edits - b.edits);
  return nearest === undefined ? '' : ` Did you mean ${nearest.candidate}?`;
}

function simplify(name: string): string {
  return name.toLowerCase().replace(/[-_\s]/g, '');
}

function editsIfNear(typed: string, candidate: string): number {
  const edits = distance(typed, candidate);
  const isTypo = edits <= Math.max(1, Math.min(2, candidate.length / 4)) && edits < typed.length;
  // Two swapped letters count as two edits.
  const isSwap = edits === 2 && typed.split('').sort().join() === candidate.split('').sort().join();
  // Such as `budget` for `budgetTokens`, or `maxConcurrency` for `maxConcurrentCalls`.
  const isPart = typed.length > 3 && candidate.includes(typed.slice(0, Math.ceil(0.8 * typed.length)));
  return isTypo || isSwap || isPart ? edits : Infinity;
}
