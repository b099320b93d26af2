import type { Type } from '@nestjs/common';
import { ROUTE_ARGS_METADATA } from '../internals/metadata.js';

/** What a parameter decorator records. Every transport reads the same record. */
export interface Parameter {
  index: number;
  pipes: unknown[];
  data?: unknown;
  factory?: unknown;
  hiddenByBulkhead?: true;
}

/** The handler's decorated parameters by their slot, without one that we added. */
export function ownParameters(type: Type, key: string): [string, Parameter][] {
  const parameters: Record<string, Parameter> = Reflect.getMetadata(ROUTE_ARGS_METADATA, type, key) ?? {};
  return Object.entries(parameters).filter(([, parameter]) => !parameter.hiddenByBulkhead);
}
