import type { Type } from '@nestjs/common';
import { parseOptions } from '../../core/config/schema.js';
import { mergeSettings, type PartialSettings } from '../../core/config/settings.js';
import type { Declaration } from '../decorators/guarded-method.js';
import { decoratorSchema } from '../options.js';
import type { Step } from '../runtime/plan.js';
import type { Catalog } from './catalog.js';
import type { Endpoint } from './endpoints.js';

/** A step whose compartment may not exist yet. */
export interface DraftStep {
  name: string;
  step: Omit<Step, 'compartment'>;
}

/** What one `@Bulkhead` says. */
export interface DeclaredStep extends DraftStep {
  isGenerated: boolean;
  options: PartialSettings;
  optionPath: string;
  returns: 'observable' | undefined;
}

const PLAIN_STEP: DraftStep['step'] = {
  fallback: undefined,
  fallbackStatus: undefined,
  inherit: undefined,
  classify: undefined,
};

export function parseDeclaration(
  declaration: Declaration,
  type: Type,
  key: string,
  generateName: () => string,
): DeclaredStep {
  const optionPath = `${type.name}.${key}: @Bulkhead`;
  const input = typeof declaration === 'string' ? { name: declaration } : (declaration ?? {});
  const { name, fallback, classify, returns, fallbackStatus, inherit, ...given } = parseOptions(
    decoratorSchema,
    input,
    optionPath,
  );
  return {
    name: name ?? generateName(),
    step: { fallback, fallbackStatus, inherit, classify },
    isGenerated: name === undefined,
    options: mergeSettings(given),
    optionPath,
    returns,
  };
}

/** Enters a method's steps in the catalog. An endpoint's entry takes the place of the top decorator, and keeps its fallback. */
export function enterSteps(
  catalog: Catalog,
  declared: DeclaredStep[],
  endpoint: Endpoint | undefined,
): DraftStep[] {
  const applies = endpoint !== undefined && !(endpoint.isDefault && declared.length > 0);
  const replacedCount = !applies ? 0 : endpoint.entry === false ? declared.length : 1;
  for (const { name, options, optionPath } of declared.slice(0, replacedCount)) {
    // A reservation is left out, since the endpoint's compartment may inherit it.
    const unreserved = mergeSettings({ ...options, reservedCalls: undefined });
    catalog.addReplacedDecorator(name, { options: unreserved, optionPath });
  }
  const kept = declared.slice(replacedCount);
  for (const step of kept) catalog.addDecorator(step.name, step);
  if (!applies || endpoint.entry === false) return kept;

  const [replaced] = declared;
  const { entry, optionPath, isDefault } = endpoint;
  const name = typeof entry === 'string' ? entry : endpoint.name;
  if (typeof entry !== 'string') {
    // A reservation that the module makes for the decorator's compartment stays with that compartment.
    const inherited =
      replaced &&
      mergeSettings(replaced.options, { ...catalog.moduleEntry(replaced.name), reservedCalls: undefined });
    catalog.addEndpoint(name, { options: mergeSettings(inherited, entry), optionPath }, isDefault);
  } else if (replaced?.name === name) {
    catalog.addDecorator(name, replaced);
  }
  return [{ name, step: replaced?.step ?? PLAIN_STEP }, ...kept];
}
