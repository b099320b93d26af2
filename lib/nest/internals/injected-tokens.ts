import type { ForwardReference, Type } from '@nestjs/common';
import { PARAMTYPES_METADATA, PROPERTY_DEPS_METADATA, SELF_DECLARED_DEPS_METADATA } from './metadata.js';

/** What a class asks for, in its constructor and its properties. */
export function injectedTokens(type: Type): unknown[] {
  const declared: unknown[] = Reflect.getMetadata(PARAMTYPES_METADATA, type) ?? [];
  const parameters: { param: unknown }[] = Reflect.getMetadata(SELF_DECLARED_DEPS_METADATA, type) ?? [];
  const properties: { type: unknown }[] = Reflect.getMetadata(PROPERTY_DEPS_METADATA, type) ?? [];
  return [
    ...declared,
    ...parameters.map(({ param }) => param),
    ...properties.map((property) => property.type),
  ].map((token) => (token as ForwardReference<() => unknown> | undefined)?.forwardRef?.() ?? token);
}
