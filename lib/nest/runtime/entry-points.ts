import type { Type } from '@nestjs/common';
import type { ModuleSettings } from '../options.js';
import { methodsOf } from '../reflection.js';
import { isHandler } from '../transports/transports.js';

/** The methods, by class, that are wrapped whether or not they are guarded, to give the calls inside them a context. */
export function findEntryPoints(classes: Type[], { classify }: ModuleSettings): Map<Type, Set<string>> {
  const entries = classes.map((type): [Type, Set<string>] => {
    const handlers =
      classify === undefined ? [] : [...methodsOf(type)].filter(([, method]) => isHandler(method));
    return [type, new Set(handlers.map(([key]) => key))];
  });
  return new Map(entries.filter(([, keys]) => keys.size > 0));
}
