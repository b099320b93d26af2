import type { CallEvent, ChangeEvent } from '../model/events.js';

/** Listens to one registry. Each method costs calls something only while an observer has it. */
export interface Observer {
  /** A change of a whole compartment. It comes in a microtask, so it may call back in. */
  onChange?(event: ChangeEvent): void;
  /** A call that waited, was refused, left or timed out. */
  onSlowPathCall?(event: CallEvent): void;
  /** The start of a call that did not wait, and the end of any call. It turns the fast path off. */
  onEveryCall?(event: CallEvent): void;
  /** How long a call held its slot, with no event object. It runs inside a release, so it must make no call. */
  onHeld?(compartment: string, heldMs: number): void;
  /** The registry has closed. */
  onClose?(): void;
}

type Listener = (first?: never, second?: never) => void;

/** All observers of a registry as one. A method that none of them has is undefined. */
export class Observers {
  onChange: Observer['onChange'];
  onSlowPathCall: Observer['onSlowPathCall'];
  onEveryCall: Observer['onEveryCall'];
  onHeld: Observer['onHeld'];
  private readonly all = new Set<Observer>();
  private isClosed = false;

  constructor(
    private readonly onError: (error: unknown) => void,
    private readonly onUpdated: () => void,
  ) {}

  /** Returns the function that removes the observer. */
  add(observer: Observer): () => void {
    if (this.isClosed) observer.onClose?.();
    else this.all.add(observer);
    this.update();
    return () => {
      if (this.all.delete(observer)) this.update();
    };
  }

  /** Changes happen in the middle of admission, where an observer must not call back in. */
  announce(event: ChangeEvent): void {
    if (this.onChange !== undefined) void Promise.resolve().then(() => this.onChange?.(event));
  }

  close(): void {
    const onClose = this.combine('onClose');
    this.isClosed = true;
    this.all.clear();
    this.update();
    onClose?.();
  }

  private update(): void {
    this.onChange = this.combine('onChange');
    this.onSlowPathCall = this.combine('onSlowPathCall');
    this.onEveryCall = this.combine('onEveryCall');
    this.onHeld = this.combine('onHeld');
    this.onUpdated();
  }

  private combine<Name extends keyof Observer>(name: Name): Observer[Name] {
    const listeners = [...this.all].flatMap(
      (observer) => (observer[name] as Listener | undefined)?.bind(observer) ?? [],
    );
    if (listeners.length === 0) return undefined;
    const all: Listener = (first, second) => {
      for (const listener of listeners) {
        try {
          listener(first, second);
        } catch (error) {
          this.onError(error);
        }
      }
    };
    return all as Observer[Name];
  }
}
