import * as nest from '@nestjs/common';

/** A thrown value in a form that structured clone keeps whole. By itself it drops an error's name and fields. */
export type Packed = { value: unknown } | { items: Packed[] } | PackedError;

interface PackedError {
  /** The error's class and those that it extends, nearest first. */
  classes: string[];
  fields: { key: string; packed: Packed; enumerable: boolean }[];
}

/** Runs in the thread, from its source text, so it may use nothing outside itself. */
export function pack(thrown: unknown, seen = new Map<unknown, Packed>()): Packed {
  if (seen.has(thrown)) return seen.get(thrown)!;
  if (Array.isArray(thrown)) {
    const list = { items: [] as Packed[] };
    seen.set(thrown, list);
    list.items = thrown.map((item) => pack(item, seen));
    return list;
  }
  if (!(thrown instanceof Error)) {
    try {
      return { value: structuredClone(thrown) };
    } catch {
      return { value: undefined };
    }
  }
  const error: PackedError = { classes: [], fields: [] };
  seen.set(thrown, error);
  for (let level = thrown; (level = Object.getPrototypeOf(level) as Error) !== null;)
    error.classes.push(level.constructor.name);
  for (const key of new Set(['name', 'message', 'stack', ...Object.getOwnPropertyNames(thrown)])) {
    const enumerable = Object.prototype.propertyIsEnumerable.call(thrown, key);
    error.fields.push({ key, packed: pack(Reflect.get(thrown, key), seen), enumerable });
  }
  return error;
}

export function unpack(packed: Packed, seen = new Map<Packed, unknown>()): unknown {
  if ('value' in packed) return packed.value;
  if (seen.has(packed)) return seen.get(packed);
  if ('items' in packed) {
    const items: unknown[] = [];
    seen.set(packed, items);
    for (const item of packed.items) items.push(unpack(item, seen));
    return items;
  }
  const error = emptyError(packed);
  seen.set(packed, error);
  for (const { key, packed: field, enumerable } of packed.fields)
    Object.defineProperty(error, key, {
      value: unpack(field, seen),
      enumerable,
      writable: true,
      configurable: true,
    });
  return error;
}

/** An instance of the nearest class that both threads have: one of JavaScript's, or one of Nest's HTTP exceptions. */
function emptyError({ classes, fields }: PackedError): Error {
  // Its code comes from the name that the constructor was given.
  if (classes.includes('DOMException')) return new DOMException('', String(unpack(fields[0]!.packed)));
  const known: object = classes.includes('HttpException') ? nest : globalThis;
  const prototypes = classes.map(
    (name) => (Reflect.get(known, name) as ErrorConstructor | undefined)?.prototype,
  );
  const prototype = prototypes.find((candidate) => candidate instanceof Error) ?? Error.prototype;
  return Object.setPrototypeOf(new Error(), prototype) as Error;
}
