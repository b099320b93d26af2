import { test } from 'vitest';

/** Defines a test only where it applies. `test.runIf` would count it as skipped, which means a missing server here. */
export const testOnlyIf = (applies: unknown) =>
  (applies ? test : Object.assign(() => {}, { each: () => () => {} })) as typeof test;
