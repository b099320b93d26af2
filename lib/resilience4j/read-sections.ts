import { distance } from 'fastest-levenshtein';
import * as v from 'valibot';
import { BulkheadConfigError } from '../core/model/config-error.js';
import { didYouMean } from '../core/config/did-you-mean.js';
import { parseOptions } from '../core/config/schema.js';
import { describeValue } from '../core/util/describe-value.js';
import { fillPlaceholders } from './placeholders.js';
import { relaxed, stepsOf, valuesByKey, type Property } from './property.js';
import { Section, type Entry } from './section.js';
import { RULES, type Rule, type SectionName } from './settings.js';

/** Told of a setting that cannot be honoured: its key as the file spells it, and why. */
export type OnUnsupported = (setting: string, reason: string) => void;

export type Sections = Record<SectionName, Section>;

const SECTION_NAMES = Object.keys(RULES) as SectionName[];
const GROUPS = ['instances', 'backends', 'limiters', 'configs'];
/** What a section holds besides its configs and instances: how Spring reports on them and wraps them. */
const SECTION_EXTRAS = /^(tags|metrics|endpoints?|\w+aspectorder)$/;

/** A property, with the place that its key names. */
interface Placed {
  property: Property;
  section: Section;
  group: 'configs' | 'instances';
  name: string;
  /** The setting's name and what follows it. Empty for an entry that has no settings. */
  steps: string[];
}

/** Sorts the properties that concern us into their sections, and checks each one. */
export function readSections(properties: Property[], onUnsupported: OnUnsupported): Sections {
  const sections = Object.fromEntries(SECTION_NAMES.map((name) => [name, new Section(name)])) as Sections;
  // Of two that set the same thing the later wins, and the earlier is not even checked.
  const winners = new Map<string, Map<string, Placed>>();
  for (const [at, property] of properties.entries()) {
    if (hasSlippedOut(property, properties[at - 1]))
      onUnsupported(property.key, `It is not under ${properties[at - 1]!.key}. Check the indentation.`);
    const placed = place(property, sections, onUnsupported);
    if (!placed) continue;
    const { section, group, name, steps } = placed;
    const setting = JSON.stringify([section.name, group, name, relaxed(steps[0] ?? '')]);
    // The items of a list add up, until one comes again: a later list replaces the whole of an earlier one.
    const [index = '', items] = [steps[1], winners.get(setting)];
    if (items && index !== '' && !items.has(index) && !items.has('')) items.set(index, placed);
    else winners.set(setting, new Map([[index, placed]]));
  }

  const values = valuesByKey(properties);
  for (const byIndex of winners.values()) {
    const items = [...byIndex.values()];
    const placed = items.at(-1)!;
    const entries = placed.section[placed.group];
    if (!entries.has(placed.name)) entries.set(placed.name, { settings: {}, keys: {} });
    if (placed.steps.length > 0) readSetting(items, entries.get(placed.name)!, values, onUnsupported);
  }
  return sections;
}

/** Whether a key is under `resilience4j`, allowing for one typo. */
export function isResilience4jKey(key: string): boolean {
  // One edit only: at two comes `resilience`, which applications use for settings of their own.
  return distance(relaxed(stepsOf(key)[0] ?? ''), 'resilience4j') <= 1;
}

/** A block that lost its indentation leaves its parent empty, and would be ignored as another section. */
function hasSlippedOut({ key }: Property, previous: Property | undefined): boolean {
  if (previous?.value !== '' || !isResilience4jKey(previous.key)) return false;
  return [...GROUPS, ...SECTION_NAMES].map(relaxed).includes(relaxed(stepsOf(key)[0] ?? ''));
}

function place(property: Property, sections: Sections, onUnsupported: OnUnsupported): Placed | undefined {
  const { key, value } = property;
  if (!isResilience4jKey(key)) return undefined;
  const [root, sectionName = '', group = '', name, ...steps] = stepsOf(key);
  // A misspelt section must not pass for one of the others, which are ignored.
  const nearest = SECTION_NAMES.find((known) => distance(relaxed(sectionName), relaxed(known)) <= 2);
  if (sectionName === '' && value !== '') {
    throw notASetting(property, 'bulkhead');
  } else if (GROUPS.includes(relaxed(sectionName))) {
    onUnsupported(key, `${sectionName} belongs under a section, such as bulkhead. Check the indentation.`);
  } else if (!nearest || SECTION_EXTRAS.test(relaxed(group))) {
    return undefined;
  } else if (relaxed(`${root}.${sectionName}`) !== relaxed(`resilience4j.${nearest}`)) {
    onUnsupported(key, `There is no such section. Did you mean resilience4j.${nearest}?`);
  } else if (group !== '' && !GROUPS.includes(relaxed(group))) {
    onUnsupported(key, `A section holds instances and configs, not ${describeValue(group)}.`);
  } else if (steps.length === 0 && value !== '') {
    throw notASetting(property, nearest);
  } else if (name !== undefined) {
    const section = sections[nearest];
    return { property, section, group: relaxed(group) === 'configs' ? 'configs' : 'instances', name, steps };
  }
  return undefined;
}

function notASetting({ key, value }: Property, section: SectionName): Error {
  return new BulkheadConfigError(
    `${key} is ${describeValue(value)}, but a setting's key has the form resilience4j.${section}.instances.<name>.<setting>. In YAML, check the indentation and the space after each colon.`,
  );
}

function readSetting(
  items: Placed[],
  entry: Entry,
  values: Map<string, string>,
  onUnsupported: OnUnsupported,
): void {
  const { property, section, steps } = items.at(-1)!;
  const key = property.key.replace(/\[\d+\]$/, '');
  const rules: Record<string, Rule> = RULES[section.name];
  const setting = Object.keys(rules).find((known) => relaxed(known) === relaxed(steps[0]!));
  if (setting === undefined) {
    const hint =
      steps.length > 1 && key === property.key
        ? ' A name that has dots in it goes in brackets: instances[a.b].'
        : didYouMean(steps[0]!, Object.keys(rules));
    return onUnsupported(key, `resilience4j.${section.name} has no such setting.${hint}`);
  }

  const { schema, isList, unsupported, unless, replacedBy } = rules[setting]!;
  if (schema && !isList && steps.length > 1) throw new BulkheadConfigError(`${key} must be a single value.`);
  const value =
    schema || unless ? items.map((item) => fillPlaceholders(item.property, values)).join() : property.value;
  // Spring takes an empty value as none.
  if (value === '') return;
  if (unsupported && !unless?.test(value)) onUnsupported(key, unsupported);
  if (!schema) return;
  // Inside an object, so that an error quotes the value as it is written.
  const parsed = parseOptions(v.object({ [key]: schema }), { [key]: value }, '');
  for (const name of replacedBy?.filter((current) => !(current in entry.settings)) ?? [setting]) {
    Object.assign(entry.settings, { [name]: parsed[key] });
    Object.assign(entry.keys, { [name]: key });
  }
}
