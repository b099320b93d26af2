import { statSync } from 'node:fs';
import { isAbsolute } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { TransferListItem } from 'node:worker_threads';
import * as v from 'valibot';
import type { Duration } from '../core/model/duration.js';
import type { CallOptions } from '../core/model/options.js';
import { duration, nonEmptyText, optionsObject, wholeNumber } from '../core/config/schema.js';

/** What a pool's threads run, and within which limits. The compartment's limit sets their number. */
export interface WorkerBulkheadOptions {
  /** An absolute path or a `file:` URL. Where the `.js` file is missing, the `.ts` file beside it is used. */
  filename: string | URL;
  /** The exported function that takes the input and returns the result. Default `'default'`. */
  exportName?: string;
  /** Limits of each thread, in megabytes. `maxOldGenerationSizeMb` is its heap: default 512. The rest default to Node's. */
  resourceLimits?: {
    maxOldGenerationSizeMb?: number | string;
    maxYoungGenerationSizeMb?: number | string;
    stackSizeMb?: number | string;
  };
  /** Node's arguments for each thread, such as a TypeScript loader. Default: those of this process. */
  execArgv?: string[];
  /** A thread that has had no task for this long is stopped. Default `'1m'`. */
  idleTimeout?: Duration;
  /** How long the pool's own `close` waits for admitted tasks. Default `'10s'`. */
  shutdownTimeout?: Duration;
}

/** The options of one task. Unlike elsewhere, `signal` also stops a task that is running. */
export interface WorkerCallOptions extends CallOptions {
  /** Buffers and ports of the input that move to the thread instead of being copied. Default none. */
  transferList?: TransferListItem[];
}

const isFile = (path: string): boolean => statSync(path, { throwIfNoEntry: false })?.isFile() ?? false;

/** Test runners load an application from its sources, where the worker has not been compiled. */
const compiledOrSource = (path: string): string | undefined =>
  [path, path.replace(/\.([cm]?)js$/, '.$1ts')].find(isFile);

const workerFile = v.pipe(
  v.unknown(),
  v.transform(String),
  v.transform((name) => (name.startsWith('file:') ? fileURLToPath(name) : name)),
  v.check(
    isAbsolute,
    "must be an absolute path or a file URL, such as new URL('./report.worker.js', import.meta.url)",
  ),
  v.transform(compiledOrSource),
  v.string('must be a file that exists (a bundler needs an entry of its own for it)'),
);

export const workerSchema = optionsObject({
  filename: workerFile,
  exportName: v.optional(nonEmptyText, 'default'),
  resourceLimits: v.optional(
    optionsObject({
      // Node's own default is sized for the whole machine, so the process would be killed before a thread is.
      maxOldGenerationSizeMb: v.optional(wholeNumber(16), 512),
      maxYoungGenerationSizeMb: v.optional(wholeNumber(1)),
      stackSizeMb: v.optional(wholeNumber(1)),
    }),
    {},
  ),
  execArgv: v.optional(v.array(nonEmptyText, 'must be an array of strings')),
  idleTimeout: v.optional(duration(1), 60_000),
  shutdownTimeout: v.optional(duration(), 10_000),
});

export type WorkerSettings = v.InferOutput<typeof workerSchema>;
