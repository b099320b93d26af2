import type { Job } from '../../core/extension.js';
import { SignalCancellation } from '../../core/util/cancellation.js';
import { MethodJob, type JobHost } from './method-job.js';

interface Worker {
  isRunning(): boolean;
  pause(doNotWaitActive: boolean): Promise<void>;
}

/** A `Job` of BullMQ. Its `queue` is the worker that took it. */
interface TakenJob {
  readonly queue: Worker;
  moveToWait(token: string): Promise<unknown>;
}

const workersByHost = new WeakMap<JobHost, Workers>();

/** The job for `process(job, token)`. Undefined unless a worker of BullMQ has made the call. */
export function bullMqJobOf(args: unknown[], around: Job | undefined, host: JobHost): MethodJob | undefined {
  const [job, token] = args as [Partial<TakenJob> | undefined, unknown];
  const isTaken =
    typeof token === 'string' &&
    typeof job?.moveToWait === 'function' &&
    typeof job.queue?.isRunning === 'function';
  if (!isTaken || (around instanceof MethodJob && around.payload === job)) return undefined;
  if (!workersByHost.has(host)) workersByHost.set(host, new Workers(host));
  return new BullMqJob(job as TakenJob, token, workersByHost.get(host)!);
}

/** One application's workers. When shutdown begins they take no more jobs, and it waits for those that they have. */
class Workers {
  isStopping = false;
  readonly jobs = new Map<BullMqJob, Promise<unknown>>();
  readonly seen = new Set<Worker>();

  constructor(host: JobHost) {
    host.onBegin(async () => {
      this.isStopping = true;
      // Paused first, or each would take again the job that it gives back.
      const pausing = [...this.seen].map((worker) => worker.pause(true));
      for (const job of this.jobs.keys()) job.stopWaiting();
      await Promise.allSettled([...pausing, ...this.jobs.values()]);
    });
  }
}

class BullMqJob extends MethodJob {
  constructor(
    private readonly taken: TakenJob,
    private readonly token: string,
    private readonly workers: Workers,
    private readonly waiting = new AbortController(),
  ) {
    super('run', taken, { cancellation: new SignalCancellation(waiting.signal) });
  }

  override call(work: () => unknown): Promise<unknown> {
    const { workers } = this;
    workers.seen.add(this.taken.queue);
    const ended = (workers.isStopping ? this.giveBack() : this.process(work)).finally(() =>
      workers.jobs.delete(this),
    );
    workers.jobs.set(this, ended);
    return ended;
  }

  stopWaiting(): void {
    if (!this.hasStarted) this.waiting.abort();
  }

  private async process(work: () => unknown): Promise<unknown> {
    try {
      return await super.call(work);
    } catch (error) {
      const { aborted, reason } = this.waiting.signal;
      if (aborted && error === reason && !this.hasStarted) return this.giveBack();
      throw error;
    }
  }

  private async giveBack(): Promise<never> {
    await this.taken.queue.pause(true);
    await this.taken.moveToWait(this.token);
    // By this name the worker knows that the job has moved, and counts no attempt.
    throw Object.assign(new Error('The job is back in its queue.'), { name: 'WaitingError' });
  }
}
