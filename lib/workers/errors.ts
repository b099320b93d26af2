import { inspect } from 'node:util';
import type { WorkerSettings } from './options.js';

const CRASHED = { code: 'BULKHEAD_WORKER_CRASHED' };

/** For a thread that ran out of memory, could not load its file, or met an error that nothing caught. */
export function crashError(settings: WorkerSettings, cause: unknown): Error {
  const message = `The thread for ${settings.filename} ${explain(settings, cause)}`;
  return Object.assign(new Error(message, { cause }), CRASHED);
}

/** For a result that left the thread and could not be rebuilt here. */
export function cloneError({ filename }: WorkerSettings, cause: unknown): Error {
  const message = `The thread for ${filename} sent a result that could not be cloned. Nest it less deeply.`;
  return Object.assign(new Error(message, { cause }), CRASHED);
}

export function exitError({ filename }: WorkerSettings, exitCode: number): Error {
  return Object.assign(new Error(`The thread for ${filename} exited with code ${exitCode}.`), CRASHED);
}

export function shutdownError(compartment: string): Error {
  const message = `A task in compartment '${compartment}' outlasted shutdownTimeout, and was stopped.`;
  return Object.assign(new Error(message), { code: 'BULKHEAD_WORKER_STOPPED' });
}

function explain({ filename, resourceLimits }: WorkerSettings, cause: unknown): string {
  const { code, message } = Object(cause) as Partial<NodeJS.ErrnoException>;
  if (code === 'ERR_WORKER_OUT_OF_MEMORY') {
    const limit = resourceLimits.maxOldGenerationSizeMb;
    return `ran out of memory at ${limit} MB. Use less, or raise resourceLimits.maxOldGenerationSizeMb.`;
  }
  if (code === 'ERR_UNKNOWN_FILE_EXTENSION' && filename.endsWith('ts'))
    return "cannot load TypeScript. Compile the file, or set execArgv: ['--require', 'tsx/cjs'].";
  return `crashed: ${message ?? inspect(cause)}`;
}
