/** Keeps what does not fit a context window. `scope` is the owner, such as a user or a conversation. */
export interface ArtifactStore {
  /** Saves all of `text`, and gives an unguessable reference to it. Rejects if it cannot. */
  save(text: string, options: { scope?: string }): Promise<string>;
  /**
   * Gives the saved text, in pieces of any size, or undefined unless this store saved `path` with this scope.
   * `path` comes from a model, so it may be anything.
   */
  open(
    path: string,
    options: { scope?: string },
  ): Promise<AsyncIterable<string> | Iterable<string> | undefined>;
}

/** False only if the store says that this scope has no such artifact. A store that is down says nothing. */
export async function artifactExists(
  store: ArtifactStore,
  path: string,
  scope: string | undefined,
): Promise<boolean> {
  try {
    const chunks = await store.open(path, { scope });
    // Leaving the loop closes whatever the store has opened.
    for await (const _ of chunks ?? []) break;
    return chunks !== undefined;
  } catch {
    return true;
  }
}
