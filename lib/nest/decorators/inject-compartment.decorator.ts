import { Inject, type FactoryProvider } from '@nestjs/common';
import type { Compartment } from '../../core/compartment.js';
import type { BulkheadRegistry } from '../../core/registry.js';
import { REGISTRY } from '../tokens.js';

const TOKEN_PREFIX = 'nestjs-bulkhead.compartment:';
const INJECTED_NAMES = Symbol.for('nestjs-bulkhead.injected-names');

/** Every name that a loaded class injects. It is global, so that both copies of the library fill one set. */
const injectedNames = ((globalThis as { [INJECTED_NAMES]?: Set<string> })[INJECTED_NAMES] ??= new Set());

export const compartmentToken = (name: string): string => TOKEN_PREFIX + name;

/** The token of the `Compartment` of that name, for a factory's `inject` or a test's `overrideProvider`. */
export function getCompartmentToken(name: string): string {
  injectedNames.add(name);
  return compartmentToken(name);
}

/** Injects the `Compartment` of that name. An unknown name stops start-up. */
export function InjectCompartment(name: string): PropertyDecorator & ParameterDecorator {
  return Inject(getCompartmentToken(name));
}

/** A name that this application lacks may belong to another one in the process, so start-up judges those. */
export function compartmentProviders(): FactoryProvider<Compartment | null>[] {
  return [...injectedNames].map((name) => ({
    provide: compartmentToken(name),
    useFactory: (registry: BulkheadRegistry) => (registry.names.includes(name) ? registry.get(name) : null),
    inject: [REGISTRY],
  }));
}

export function compartmentNamesAmong(tokens: unknown[]): string[] {
  return tokens
    .filter((token): token is string => typeof token === 'string' && token.startsWith(TOKEN_PREFIX))
    .map((token) => token.slice(TOKEN_PREFIX.length));
}
