import type { OnUnsupported } from './read-sections.js';
import type { Entry } from './section.js';
import { CLASS_SETTINGS, type Settings } from './settings.js';

const EVERY_ERROR = new Set(['java.lang.Exception', 'java.lang.Throwable']);

/** Reports each setting that names Java classes once, with the `isFailure` of each breaker that inherits it. */
export function reportJavaClasses(breakers: [string, Entry][], onUnsupported: OnUnsupported): void {
  const linesByKey = new Map<string, string[]>();
  for (const [name, { settings, keys }] of breakers) {
    // To record every error is to narrow nothing.
    const narrowing = settings.recordExceptions?.some((type) => EVERY_ERROR.has(type))
      ? { ...settings, recordExceptions: undefined, recordFailurePredicate: undefined }
      : settings;
    const line = `  ${JSON.stringify(name)}: { isFailure: (error) => ${conditionOf(narrowing)} },`;
    for (const setting of CLASS_SETTINGS.filter((one) => narrowing[one]?.length)) {
      const key = keys[setting]!;
      if (!linesByKey.has(key)) linesByKey.set(key, []);
      linesByKey.get(key)!.push(line);
    }
  }
  const advice =
    "It names Java classes. Add this to fromResilience4j's option compartments, with your own in their place:";
  for (const [key, lines] of linesByKey) onUnsupported(key, [advice, ...lines].join('\n'));
}

/** As in resilience4j: an error that is ignored is never a failure, and with nothing to record every other is one. */
function conditionOf(settings: Settings): string {
  const recorded = testsOf(settings.recordExceptions, settings.recordFailurePredicate).join(' || ');
  const ignored = testsOf(settings.ignoreExceptions, settings.ignoreExceptionPredicate).join(' || ');
  if (ignored === '') return recorded;
  return recorded === '' ? `!(${ignored})` : `(${recorded}) && !(${ignored})`;
}

function testsOf(types: string[] = [], predicates: string[] = []): string[] {
  const simpleName = (name: string): string => name.split(/[.$]/).at(-1)!;
  const tests = [
    ...types.map((type) => `error instanceof ${simpleName(type)}`),
    ...predicates.map((predicate) => `${simpleName(predicate)}(error)`),
  ];
  return [...new Set(tests)];
}
