import type { Container } from './container.js';
import { injectedTokens } from './injected-tokens.js';

/** What each class and each factory of an application asks for. `asker` begins an error message. */
export function injectionsIn(container: Container): { asker: string; tokens: unknown[] }[] {
  const providers = [...container.modules.values()].flatMap((module) => [...module.providers.values()]);
  return [
    ...container.constructedClasses.map((type) => ({
      asker: `${type.name} has @InjectCompartment`,
      tokens: injectedTokens(type),
    })),
    ...providers.map(({ name, inject }) => ({
      asker: `${String(name)} injects getCompartmentToken`,
      tokens: inject ?? [],
    })),
  ];
}
