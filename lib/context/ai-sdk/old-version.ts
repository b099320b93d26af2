import { BulkheadConfigError } from '../../core/model/config-error.js';

export function oldVersionError(hook: string): BulkheadConfigError {
  return new BulkheadConfigError(
    `${hook} needs version 6 or 7 of the package ai, and this is version 5 or older. Upgrade it.`,
  );
}
