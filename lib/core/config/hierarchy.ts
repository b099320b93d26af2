import { BulkheadConfigError } from '../model/config-error.js';
import type { LeaseStore } from '../model/lease-store.js';
import { checkLeaseStore } from './cluster.js';
import { didYouMean } from './did-you-mean.js';
import { DEFAULT_LIMIT, mergeSettings, toSettings, type PartialSettings, type Settings } from './settings.js';

/** What was said of one compartment. */
export interface Definition {
  options: PartialSettings;
  /** Where the user wrote them, for error messages. */
  optionPath: string;
  /** It exists only because `endpoints['*']` found a route. */
  isDiscovered?: boolean;
  /** What `configure` and `resize` have set since. An undefined value removes its key. */
  changes?: PartialSettings;
}

/** The compartments that exist already. */
export interface Hierarchy {
  readonly defaults: PartialSettings;
  readonly leaseStore: LeaseStore | undefined;
  names(): string[];
  settingsOf(name: string): Settings | undefined;
}

/** Completes new or changed definitions, and checks what no single option shows. Parents come before their children. */
export function resolveHierarchy(
  definitions: ReadonlyMap<string, Definition>,
  hierarchy: Hierarchy,
): Map<string, Settings> {
  const resolved = new Map<string, Settings>();
  const names = (): string[] => [...new Set([...hierarchy.names(), ...definitions.keys()])];
  const parentOf = (name: string): string | undefined =>
    (definitions.get(name)?.options ?? hierarchy.settingsOf(name))?.parent;
  const aboveDefaultParent = lineage(hierarchy.defaults.parent, parentOf);

  const resolve = (name: string, descendants: string[]): void => {
    if (resolved.has(name)) return;
    const definition = definitions.get(name);
    const settings = definition ? complete(name, definition) : hierarchy.settingsOf(name)!;
    const { parent } = settings;
    if (parent !== undefined) {
      const path = [...descendants, name];
      const { options, optionPath } = definitions.get(path.findLast((step) => definitions.has(step))!)!;
      const where = `${options.parent === undefined ? 'defaults' : optionPath}.parent is '${parent}'`;
      if (!definitions.has(parent) && !hierarchy.settingsOf(parent)) {
        throw new BulkheadConfigError(
          `${where}, which is not a compartment. Add it to compartments.${didYouMean(parent, names())}`,
        );
      }
      if (path.includes(parent)) {
        const cycle = [...path.slice(path.indexOf(parent)), parent].join(' -> ');
        throw new BulkheadConfigError(
          `${where}, which makes a cycle: ${cycle}. Remove one of these parents.`,
        );
      }
      resolve(parent, path);
    }
    if (definition) resolved.set(name, settings);
  };

  const complete = (name: string, { options, optionPath, changes }: Definition): Settings => {
    const { defaults, leaseStore } = hierarchy;
    // `defaults.parent` cannot apply to that parent itself or to what is above it.
    const inherited = aboveDefaultParent.has(name)
      ? { ...defaults, parent: undefined, reservedCalls: 0 }
      : defaults;
    const given = { ...mergeSettings(inherited, options), ...changes };
    checkOptions(given, optionPath, leaseStore);
    return toSettings(given);
  };

  for (const name of definitions.keys()) resolve(name, []);
  const after = (name: string): Settings => resolved.get(name) ?? hierarchy.settingsOf(name)!;
  for (const [name, settings] of resolved) {
    const change = { name, settings, before: hierarchy.settingsOf(name), ...definitions.get(name)! };
    checkParts(change);
    checkReservations(change, after, names);
  }
  return resolved;
}

function lineage(start: string | undefined, parentOf: (name: string) => string | undefined): Set<string> {
  const names = new Set<string>();
  for (let name = start; name !== undefined && !names.has(name); name = parentOf(name)) names.add(name);
  return names;
}

export function checkOptions(
  options: PartialSettings,
  optionPath: string,
  leaseStore: LeaseStore | undefined,
): void {
  const { maxConcurrentCalls, reservedCalls = 0, parent, cluster, partitions } = options;
  if (reservedCalls > 0 && parent === undefined) {
    throw new BulkheadConfigError(
      `${optionPath}.reservedCalls is ${reservedCalls}, but there is no parent to reserve them in. Set parent.`,
    );
  }
  if (cluster) checkLeaseStore(cluster, leaseStore, optionPath);
  if (maxConcurrentCalls !== undefined || cluster?.maxConcurrentCalls !== undefined) return;
  const { plans = [], overrides = [] } = partitions ?? {};
  for (const tenant of [partitions, ...plans.values(), ...overrides.values()]) {
    if ((tenant?.maxConcurrentCalls ?? 0) < DEFAULT_LIMIT) continue;
    throw new BulkheadConfigError(
      `${optionPath}.partitions gives a tenant ${tenant!.maxConcurrentCalls} slots, so one tenant could take all of the ` +
        `default ${DEFAULT_LIMIT}. Set ${optionPath}.maxConcurrentCalls to the slots for all tenants together.`,
    );
  }
}

// `resize` may go below any reservation, so the checks below look only at what this change touches.
interface Change {
  name: string;
  optionPath: string;
  settings: Settings;
  before: Settings | undefined;
}

function checkParts({ optionPath, settings, before }: Change): void {
  const partsOf = ({ reservedCalls, reservedForCritical, adaptive }: Settings): Record<string, number> => ({
    reservedCalls,
    reservedForCritical,
    'adaptive.minConcurrentCalls': adaptive ? adaptive.minConcurrentCalls : 0,
  });
  const limit = settings.maxConcurrentCalls;
  for (const [key, value] of Object.entries(partsOf(settings))) {
    if (value <= limit || (before?.maxConcurrentCalls === limit && partsOf(before)[key] === value)) continue;
    throw new BulkheadConfigError(
      `${optionPath}.${key} is ${value}, above its maxConcurrentCalls of ${limit}. Lower it, or raise the limit.`,
    );
  }
}

function checkReservations(change: Change, after: (name: string) => Settings, names: () => string[]): void {
  const { name, optionPath, settings, before } = change;
  const { parent, reservedCalls } = settings;
  const reservedIn = (owner: string, children: string[]): number =>
    children
      .map(after)
      .reduce(
        (sum, child) => sum + (child.parent === owner ? child.reservedCalls : 0),
        after(owner).reservedForCritical,
      );

  if (reservedCalls > (before?.parent === parent ? (before?.reservedCalls ?? 0) : 0)) {
    const all = names();
    // A new child is added to those before it, so that the error names the one that tips the sum.
    const reserved = reservedIn(parent!, before ? all : all.slice(0, all.indexOf(name) + 1));
    const limit = after(parent!).maxConcurrentCalls;
    if (reserved > limit) {
      throw new BulkheadConfigError(
        `${optionPath}.reservedCalls is ${reservedCalls}, which brings the reservations in '${parent}' to ` +
          `${reserved}, above its limit of ${limit}. Reserve less, or raise its maxConcurrentCalls.`,
      );
    }
  }
  const { maxConcurrentCalls, reservedForCritical } = settings;
  const shrinks =
    before &&
    (maxConcurrentCalls < before.maxConcurrentCalls || reservedForCritical > before.reservedForCritical);
  if (shrinks && reservedIn(name, names()) > maxConcurrentCalls) {
    throw new BulkheadConfigError(
      `${optionPath} would have ${maxConcurrentCalls} slots, but ${reservedIn(name, names())} are reserved in it. ` +
        'Reserve less first, or keep a higher maxConcurrentCalls.',
    );
  }
}
