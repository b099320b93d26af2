import { hostname } from 'node:os';
import { hashOf, parseArtifactName } from './artifact-name.js';

const PARTIAL = /^(.+\.txt)(?:\.(\d{18})-(\d+))?\.partial$/;
const ABANDONED_AFTER_MS = 60_000;

/** The name of a file while it is being written. It says which process writes it. */
export function partialName(name: string): string {
  return `${name}.${hashOf([hostname()])}-${process.pid}.partial`;
}

export function isPartial(name: string): boolean {
  return parseArtifactName(PARTIAL.exec(name)?.[1] ?? '') !== undefined;
}

/** Whether nobody is going to finish a partial file. Of a writer on another host only its silence tells. */
export function isAbandoned(name: string, writtenAt: number): boolean {
  if (Date.now() - writtenAt > ABANDONED_AFTER_MS) return true;
  const [, , host, pid] = PARTIAL.exec(name)!;
  return host === hashOf([hostname()]) && !isRunning(Number(pid));
}

function isRunning(pid: number): boolean {
  try {
    // Signal 0 only checks that the process exists.
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== 'ESRCH';
  }
}
