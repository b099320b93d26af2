import type { Type } from '@nestjs/common';
import type { Compartment } from '../../core/compartment.js';
import type { BulkheadConfigError } from '../../core/model/config-error.js';
import type { GuardedMethod } from '../decorators/guarded-method.js';
import type { Classifier, Fallback } from '../options.js';

/** One `@Bulkhead`, or one entry of `endpoints`. */
export interface Step {
  compartment: Compartment;
  fallback: string | Fallback | undefined;
  fallbackStatus: number | undefined;
  inherit: boolean | undefined;
  classify: Classifier | undefined;
}

/** How one application guards one method of one class. Worked out at start-up. */
export interface Plan {
  type: Type;
  method: GuardedMethod;
  steps: Step[];
  /** The module's, for calls that come through a transport. */
  classify: Classifier | undefined;
  isHandler: boolean;
  /** Guarded by `endpoints` alone, which is about requests and not about direct calls. */
  routeOnly: boolean;
  returns: 'observable' | 'generator' | 'promise' | 'unknown';
  /** Where a fallback's `error` goes. */
  parameters: number;
  /** It may have a rest parameter, so arguments past `parameters` are its own. */
  takesMore: boolean;
  signalParameters: number[];
  /** What its first call showed to be wrong. Later calls get the same error, full or not. */
  misuse?: BulkheadConfigError;
}
