import * as v from 'valibot';
import { BulkheadConfigError } from '../core/model/config-error.js';
import { didYouMean } from '../core/config/did-you-mean.js';
import { callback, namedEntries, nonEmptyText, optionsObject, parseOptions } from '../core/config/schema.js';
import type { CompartmentOptions } from '../core/model/options.js';
import { reportJavaClasses } from './java-classes.js';
import { activeDocuments } from './profiles.js';
import { relaxed } from './property.js';
import { isResilience4jKey, readSections, type OnUnsupported } from './read-sections.js';
import { readSpringFile } from './spring-file.js';
import { translate, type Resilience4jResult } from './translate.js';

/** The options of `fromResilience4j`. */
export interface Resilience4jOptions {
  /**
   * Called for each setting that cannot be honoured, with its key and the reason; the setting is then left out.
   * By default such settings throw a `BulkheadConfigError`.
   */
  onUnsupported?: (setting: string, reason: string) => void;
  /** The active Spring profiles. Default: `SPRING_PROFILES_ACTIVE`, or else the file's `spring.profiles.active`. */
  profiles?: string[];
  /** By an instance's name, the `isFailure` that takes the place of its Java exceptions. Default: none. */
  compartments?: Record<string, Pick<CompartmentOptions, 'isFailure'>>;
}

const OPTIONS = optionsObject({
  onUnsupported: v.optional(callback<OnUnsupported>()),
  profiles: v.optional(v.array(nonEmptyText, 'must be an array of names')),
  compartments: v.optional(
    namedEntries(optionsObject({ isFailure: callback<CompartmentOptions['isFailure']>() })),
    {},
  ),
});
const MOST_NAMED = 10;

/** Reads the limits in a Spring YAML or properties file, given as its bytes or its text. */
export function fromResilience4j(
  file: string | Uint8Array,
  options: Resilience4jOptions = {},
): Resilience4jResult {
  const { onUnsupported, profiles, compartments } = parseOptions(
    OPTIONS,
    options,
    'fromResilience4j: options',
  );
  if (typeof file !== 'string' && !ArrayBuffer.isView(file))
    throw new BulkheadConfigError("fromResilience4j takes a file's bytes or text: readFileSync(path).");

  const documents = readSpringFile(file);
  if (!documents.flat().some(({ key }) => isResilience4jKey(key)))
    throw new BulkheadConfigError(
      "There is no top-level resilience4j key. Pass a file's text, not its path.",
    );

  const unsupported: string[] = [];
  const report: OnUnsupported =
    onUnsupported ?? ((setting, reason) => unsupported.push(`${setting} cannot be honoured. ${reason}`));
  const active = activeDocuments(documents, profiles).filter((document) => {
    const platform = document.find(({ key }) => relaxed(key) === 'spring.config.activate.oncloudplatform');
    if (platform && document.some(({ key }) => isResilience4jKey(key)))
      report(platform.key, 'Its document is left out. Select it with a profile instead.');
    return !platform;
  });
  const sections = readSections(active.flat(), report);
  const result = translate(sections, report);
  for (const [name, given] of compartments) {
    if (!Object.hasOwn(result.compartments, name))
      throw new BulkheadConfigError(
        `fromResilience4j: options.compartments.${name} is no instance in the file.${didYouMean(name, Object.keys(result.compartments))}`,
      );
    Object.assign(result.compartments[name]!, given);
  }
  reportJavaClasses(
    sections.circuitbreaker.resolveInstances().filter(([name]) => !compartments.has(name)),
    report,
  );
  if (unsupported.length === 0) return result;

  const more = unsupported.length > MOST_NAMED ? [`And ${unsupported.length - MOST_NAMED} more.`] : [];
  const fix = 'Change the file, or pass onUnsupported to go on without these settings.';
  throw new BulkheadConfigError([...unsupported.slice(0, MOST_NAMED), ...more, fix].join('\n'));
}
