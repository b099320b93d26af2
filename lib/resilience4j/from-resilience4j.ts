import * as v from 'valibot';
import { BulkheadConfigError } from '../core/model/config-error.js';
import { callback, nonEmptyText, optionsObject, parseOptions } from '../core/config/schema.js';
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
}

const OPTIONS = optionsObject({
  onUnsupported: v.optional(callback<OnUnsupported>()),
  profiles: v.optional(v.array(nonEmptyText, 'must be an array of names')),
});
const MOST_NAMED = 10;

/** Reads the limits in a Spring YAML or properties file, given as its bytes or its text. */
export function fromResilience4j(
  file: string | Uint8Array,
  options: Resilience4jOptions = {},
): Resilience4jResult {
  const { onUnsupported, profiles } = parseOptions(OPTIONS, options, 'fromResilience4j: options');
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
  const result = translate(readSections(active.flat(), report), report);
  if (unsupported.length === 0) return result;

  const more = unsupported.length > MOST_NAMED ? [`And ${unsupported.length - MOST_NAMED} more.`] : [];
  const fix = 'Change the file, or pass onUnsupported to go on without these settings.';
  throw new BulkheadConfigError([...unsupported.slice(0, MOST_NAMED), ...more, fix].join('\n'));
}
