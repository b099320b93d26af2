/** A caller who may give up. Unlike an `AbortSignal`, it costs nothing until somebody listens. */
export interface Cancellation {
  readonly aborted: boolean;
  readonly reason: unknown;
  /** Returns the function that stops listening. */
  onAbort(listener: () => void): () => void;
}

/**
 * Gives each source one real listener, however many calls listen to it. Node's own listener lists take O(n) to
 * change and warn past ten entries, and one signal or socket may stand behind thousands of waiters.
 */
export function sharedListener<Source extends object>(
  listen: (source: Source, notify: () => void) => () => void,
): (source: Source, listener: () => void) => () => void {
  const watches = new WeakMap<Source, { listeners: Set<() => void>; stop: () => void }>();
  return (source, listener) => {
    let watch = watches.get(source);
    if (watch === undefined) {
      const listeners = new Set<() => void>();
      watch = { listeners, stop: listen(source, () => listeners.forEach((notify) => notify())) };
      watches.set(source, watch);
    }
    const { listeners, stop } = watch;
    listeners.add(listener);
    return () => {
      if (!listeners.delete(listener) || listeners.size > 0) return;
      watches.delete(source);
      stop();
    };
  };
}

const onSignal = sharedListener<AbortSignal>((signal, notify) => {
  signal.addEventListener('abort', notify);
  return () => signal.removeEventListener('abort', notify);
});

export class SignalCancellation implements Cancellation {
  constructor(private readonly signal: AbortSignal) {}

  get aborted(): boolean {
    return this.signal.aborted;
  }

  get reason(): unknown {
    return this.signal.reason;
  }

  onAbort(listener: () => void): () => void {
    return onSignal(this.signal, listener);
  }
}

/** Aborts when either does. */
export function either(a: Cancellation | undefined, b: Cancellation | undefined): Cancellation | undefined {
  return a === undefined || b === undefined || a === b ? (a ?? b) : new Either(a, b);
}

// A class, since an object literal with getters takes several times the memory, and each waiter keeps one.
class Either implements Cancellation {
  constructor(
    private readonly a: Cancellation,
    private readonly b: Cancellation,
  ) {}

  get aborted(): boolean {
    return this.a.aborted || this.b.aborted;
  }

  get reason(): unknown {
    return this.a.aborted ? this.a.reason : this.b.reason;
  }

  onAbort(listener: () => void): () => void {
    const stopA = this.a.onAbort(listener);
    const stopB = this.b.onAbort(listener);
    return () => {
      stopA();
      stopB();
    };
  }
}
