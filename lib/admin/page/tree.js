// Parents and children. `toTree` gives each compartment its `name`, `children` and `ancestors`, in the order of the table.
import { sum } from './format.js';

export function toTree(compartments) {
  const all = new Map(
    Object.entries(compartments).map(([name, compartment]) => [name, { ...compartment, name, children: [] }]),
  );
  const roots = [];
  for (const compartment of all.values()) (all.get(compartment.parent)?.children ?? roots).push(compartment);
  const inOrder = (siblings, ancestors) =>
    siblings.flatMap((compartment) => {
      compartment.ancestors = ancestors;
      return [[compartment.name, compartment], ...inOrder(compartment.children, [compartment, ...ancestors])];
    });
  return new Map(inOrder(roots, []));
}

export const lineageOf = (compartment) => [compartment, ...compartment.ancestors];
export const familyOf = (compartment) => [compartment, ...compartment.children.flatMap(familyOf)];

export const reservedIn = ({ children, limits }) =>
  sum(children.map(({ reservedCalls = 0 }) => reservedCalls)) + (limits.reservedForCritical ?? 0);

// The slots that an ordinary call on `compartment` can reach in `level`, itself or an ancestor, if that has `slots`.
export function roomIn(level, compartment, slots = level.maxConcurrentCalls) {
  if (level.mode !== 'enforce') return Infinity;
  const own = lineageOf(compartment).find(({ parent }) => parent === level.name)?.reservedCalls ?? 0;
  return Math.min(slots, own + Math.max(0, slots - reservedIn(level)));
}
