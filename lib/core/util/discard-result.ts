interface Resource {
  /** Nest's StreamableFile. */
  getStream?(): unknown;
  /** A response of fetch or undici; of axios. */
  body?: unknown;
  data?: unknown;
  pipe?: unknown;
  on?(event: 'error', listener: () => void): void;
  destroy?(): void;
  getReader?: unknown;
  cancel?(): Promise<void>;
  [Symbol.asyncIterator]?: unknown;
  return?(): Promise<unknown>;
}

const ignore = (): void => {};

/** Closes a stream that came too late for anybody to read it, also one inside a response. Never throws. */
export function discardResult(result: unknown): void {
  try {
    const holder = (result ?? {}) as Resource;
    for (const stream of [result, holder.getStream?.(), holder.body, holder.data])
      close((stream ?? {}) as Resource);
  } catch {
    // The caller already has its error, and nobody is left to take another.
  }
}

function close(stream: Resource): void {
  if (typeof stream.pipe === 'function' && typeof stream.destroy === 'function') {
    // A file that fails to open reports that even after it was destroyed.
    stream.on?.('error', ignore);
    stream.destroy();
  } else if (typeof stream.getReader === 'function') stream.cancel?.().catch(ignore);
  else if (stream[Symbol.asyncIterator] !== undefined) stream.return?.().catch(ignore);
}
