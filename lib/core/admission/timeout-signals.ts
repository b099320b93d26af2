/** The reasons of timeout signals and deadlines that have ended a call, each with the compartment of that call. */
const endedIn = new WeakMap<object, string>();

/** Remembers `reason` if it is that of a timeout, so that a transport can answer it as one. */
export function noteAbort(compartment: string, reason: unknown): void {
  if ((reason as Error | undefined)?.name === 'TimeoutError') endedIn.set(reason as Error, compartment);
}

/** If `error` is the reason of a timeout signal that ended a call's wait, or of a deadline, that call's compartment. */
export function compartmentOfTimeout(error: unknown): string | undefined {
  return endedIn.get(error as object);
}
