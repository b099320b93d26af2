import type { CanActivate, Type } from '@nestjs/common';
import { GuardsConsumer } from '@nestjs/core/guards/guards-consumer.js';

/**
 * Makes Nest run guards of this class after all others. Nest runs global guards first and has no hook after the last
 * one, so this wraps the one method through which every transport runs its guards.
 */
export function runLast(type: Type<CanActivate>): void {
  const isLast = (guard: CanActivate): boolean => guard instanceof type;
  const { prototype } = GuardsConsumer;
  // oxlint-disable-next-line typescript/unbound-method -- It is called with its `this` below.
  const { tryActivate } = prototype;
  if (typeof tryActivate !== 'function')
    throw new Error(`${type.name} cannot run last on this version of Nest. Upgrade nestjs-bulkhead.`);
  prototype.tryActivate = function (guards, ...rest) {
    const ordered = guards?.some(isLast)
      ? guards.toSorted((a, b) => Number(isLast(a)) - Number(isLast(b)))
      : guards;
    return tryActivate.call(this, ordered, ...rest);
  };
}
