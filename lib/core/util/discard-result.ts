interface Resource {
  /** Nest's StreamableFile. */
  getStream?(): unknown;
  /** A response of fetch. */
  body?: unknown;
  /** A FileHandle or a Dir. */
  close?(): Promise<void>;
  createReadStream?: unknown;
  closeSync?: unknown;
  pipe?: unknown;
  on?(event: 'error', listener: () => void): void;
  destroy?(): void;
  getReader?: unknown;
  cancel?(): Promise<void>;
  [Symbol.asyncIterator]?: unknown;
  return?(): Promise<unknown>;
}

const ignore = (): void => {};

/** Closes a stream or file that came too late for anybody to read it, also one in a field of the result. Never throws. */
export function discardResult(result: unknown): void {
  try {
    const holder = (result ?? {}) as Resource;
    // An instance of a class, such as a client, may keep its streams for others.
    const isData = Array.isArray(holder) || Object.getPrototypeOf(holder) === Object.prototype;
    const parts: unknown[] = isData ? Object.values(holder) : [holder.getStream?.(), holder.body];
    for (const part of [result, ...parts]) close((part ?? {}) as Resource);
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
  else if (typeof (stream.createReadStream ?? stream.closeSync) === 'function')
    stream.close?.().catch(ignore);
  else if (stream[Symbol.asyncIterator] !== undefined) stream.return?.().catch(ignore);
}
