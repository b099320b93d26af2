// Runs the properties on seeds. The tests give it the source, and the benchmark command the build.
import { Logger } from '@nestjs/common';
import { Clock } from './clock.mjs';
import { backlog, nestedJobs } from './jobs.mjs';
import { observe } from './observe.mjs';
import { Random } from './random.mjs';
import { requests } from './requests.mjs';

/** Each plays one seed, and gives the number of steps that it took. */
export const PROPERTIES = {
  local: requests('local'),
  wide: requests('wide'),
  cluster: requests('cluster'),
  observe,
  jobs: nestedJobs(false),
  'ordered-jobs': nestedJobs(true),
  backlog,
};

/** What the library logs when its own code has thrown. */
const INTERNAL_ERROR = /while it was being settled|A listener of events threw/;

/**
 * Plays one property on `firstSeed` and those after it, until it has taken `steps` steps or a seed has failed.
 * `library` has `BulkheadRegistry`, `Job` and `observe`. `onTrace` is given a line for everything that happens.
 */
export async function check(library, property, { firstSeed, steps, onTrace }) {
  const clock = new Clock();
  const result = { steps: 0, seen: new Set(), failure: undefined };
  let seed = firstSeed;
  let log;
  // Noted and not thrown, since the library would catch what work throws.
  const require = (holds, fault) => {
    if (holds || result.failure) return;
    result.failure = { property, seed, fault };
    onTrace?.(`FAULT: ${fault}`);
  };
  const write = (line) => {
    log.push(line);
    require(!INTERNAL_ERROR.test(line), line);
  };
  const shared = {
    library,
    clock,
    require,
    seen: result.seen,
    hasFailed: () => result.failure !== undefined,
    trace: onTrace && ((line) => onTrace(`${String(clock.now).padStart(6)} ${line}`)),
  };
  Logger.overrideLogger({ log: write, warn: write, error: write });
  const uninstall = clock.install();
  try {
    for (; result.steps < steps && !result.failure; seed++) {
      clock.reset();
      log = [];
      result.steps += await PROPERTIES[property]({ ...shared, log, random: new Random(seed) });
    }
  } catch (error) {
    require(false, error.stack);
  } finally {
    uninstall();
  }
  return result;
}
