/** One setting of a Spring file, flattened as Spring flattens it. */
export interface Property {
  /** As the file spells it, such as `resilience4j.bulkhead.instances[a.b].max-concurrent-calls`. */
  key: string;
  value: string;
}

/** The steps of a key. Brackets hold a list's index, or a name that has dots in it. */
export function stepsOf(key: string): string[] {
  return Array.from(key.matchAll(/\[([^[\]]*)\]|[^.[]+/g), (step) => step[1] ?? step[0]);
}

/** The form in which Spring compares names: `maxWaitDuration`, `max-wait-duration` and `MAX_WAIT_DURATION` are one. */
export function relaxed(name: string): string {
  return name.toLowerCase().replaceAll(/[-_]/g, '');
}

/** Values by relaxed key. Of two with the same key, the later wins. */
export function valuesByKey(properties: Property[]): Map<string, string> {
  return new Map(properties.map(({ key, value }) => [relaxed(key), value]));
}
