import * as nest from '@nestjs/common';

/** A thrown value in a form that structured clone keeps whole. By itself it drops an error's name and fields. */
export type Packed = { value: unknown } | { items: Packed[] } | PackedObject;

interface PackedObject {
  /** An error's class and those that it extends, nearest first. A plain object has none. */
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
  const isError = thrown instanceof Error;
  if (!isError) {
    try {
      return { value: structuredClone(thrown) };
    } catch {
      // One method must not take the other fields with it, such as a response's status.
      if (Object.getPrototypeOf(thrown) !== Object.prototype) return { value: undefined };
    }
  }
  const object: PackedObject = { classes: [], fields: [] };
  seen.set(thrown, object);
  for (let level = thrown as object; isError && (level = Object.getPrototypeOf(level) as object) !== null;)
    object.classes.push(level.constructor.name);
  const inherited = isError ? ['name', 'message', 'stack'] : [];
  for (const key of new Set([...inherited, ...Object.getOwnPropertyNames(thrown)])) {
    const enumerable = Object.prototype.propertyIsEnumerable.call(thrown, key);
    object.fields.push({ key, packed: pack(Reflect.get(thrown as object, key), seen), enumerable });
  }
  return object;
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
  const object = packed.classes.length > 0 ? emptyError(packed) : {};
  seen.set(packed, object);
  for (const { key, packed: field, enumerable } of packed.fields)
    Object.defineProperty(object, key, {
      value: unpack(field, seen),
      enumerable,
      writable: true,
      configurable: true,
    });
  return object;
}

/** An instance of the nearest class that both threads have: one of JavaScript's, or one of Nest's HTTP exceptions. */
function emptyError({ classes, fields }: PackedObject): Error {
  // Its code comes from the name that the constructor was given.
  if (classes.includes('DOMException')) return new DOMException('', String(unpack(fields[0]!.packed)));
  const known: object = classes.includes('HttpException') ? nest : globalThis;
  const prototypes = classes.map(
    (name) => (Reflect.get(known, name) as ErrorConstructor | undefined)?.prototype,
  );
  const prototype = prototypes.find((candidate) => candidate instanceof Error) ?? Error.prototype;
  return Object.setPrototypeOf(new Error(), prototype) as Error;
}
