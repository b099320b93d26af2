import { BulkheadConfigError } from '../../core/model/config-error.js';

/** For a patch that is out of effect. `consequence` says what would go wrong without it. */
export function unsupportedNest(patch: string, consequence: string): BulkheadConfigError {
  return new BulkheadConfigError(
    `nestjs-bulkhead's patch of Nest's ${patch} is not in effect, so ${consequence}. ` +
      'Upgrade nestjs-bulkhead, keep one copy of @nestjs/core, or remove whatever else replaces that method.',
  );
}
