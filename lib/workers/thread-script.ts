import { pack, type Packed } from './packed-error.js';

/** What a thread tells its pool. The key sets it apart from whatever a task posts. */
export type ThreadMessage =
  | { bulkhead: 'loaded' }
  | { bulkhead: 'returned'; result: unknown }
  | { bulkhead: 'threw' | 'crashed' | 'late-error'; error: Packed };

export interface ScriptData {
  filename: string;
  exportName: string;
}

type Task = (input: unknown) => unknown;
type Exports = Record<string, unknown>;

/** Runs in the thread, from its source text, so it may use nothing but its arguments and Node's globals. */
async function serveTasks(load: <T>(url: string) => Promise<T>, packError: typeof pack): Promise<void> {
  const { AsyncLocalStorage } = await load<typeof import('node:async_hooks')>('node:async_hooks');
  const { createRequire } = await load<typeof import('node:module')>('node:module');
  const { pathToFileURL } = await load<typeof import('node:url')>('node:url');
  const { parentPort, workerData } = await load<typeof import('node:worker_threads')>('node:worker_threads');
  const { filename, exportName } = workerData as ScriptData;
  const port = parentPort!;
  const currentTask = new AsyncLocalStorage<{ hasEnded: boolean }>();
  let isBusy = true;

  function report(message: ThreadMessage): void {
    port.postMessage(message);
  }

  function crash(error: unknown): void {
    report({ bulkhead: 'crashed', error: packError(error) });
  }

  function onUncaught(error: unknown): void {
    if (isBusy && !currentTask.getStore()?.hasEnded) return crash(error);
    report({ bulkhead: 'late-error', error: packError(error) });
    // If the running task waits for what just broke, the thread now exits instead of hanging.
    if (isBusy) port.unref();
  }

  async function loadTask(): Promise<Task> {
    let exported: Exports;
    try {
      // Try require first, because loaders such as ts-node/register hook only require.
      exported = (await createRequire(filename)(filename)) as Exports;
    } catch {
      exported = await load(pathToFileURL(filename).href);
    }
    const found: unknown = exported[exportName] ?? (exportName === 'default' ? exported : undefined);
    const task: unknown = await found;
    if (typeof task === 'function') return task as Task;
    throw new Error(`No handler function exported as '${exportName}'. Check exportName.`);
  }

  async function run(task: Task, input: unknown): Promise<void> {
    const state = { hasEnded: false };
    let outcome: ThreadMessage;
    isBusy = true;
    try {
      outcome = { bulkhead: 'returned', result: await currentTask.run(state, task, input) };
    } catch (error) {
      outcome = { bulkhead: 'threw', error: packError(error) };
    }
    state.hasEnded = true;
    // The process may end as soon as it has the outcome, and would lose what the task printed.
    for (const stream of [process.stdout, process.stderr])
      if (stream.writableLength > 0) await new Promise((resolve) => stream.write('', resolve));
    isBusy = false;
    report(outcome);
  }

  process.on('uncaughtException', onUncaught);
  try {
    const task = await loadTask();
    port.on('message', (input) => void run(task, input).catch(crash)).on('messageerror', crash);
    isBusy = false;
    report({ bulkhead: 'loaded' });
  } catch (error) {
    crash(error);
  }
}

// The script is passed as text, because ESM, CommonJS and test runners each resolve a file's path differently.
const source = `(${String(serveTasks)})((url) => import(url), ${String(pack)});
//# sourceURL=nestjs-bulkhead/workers/thread-script`;

/** The module that every thread starts with. */
export const THREAD_SCRIPT = new URL(`data:text/javascript,${encodeURIComponent(source)}`);
