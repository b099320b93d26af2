// Runs the properties on seeds. The tests give it the source, and the benchmark command the build.
import { Logger } from '@nestjs/common';
import { Clock, realTurn, settle } from './clock.mjs';
import { backlog, nestedJobs } from './jobs.mjs';
import { observe } from './observe.mjs';
import { pacing } from './pacing.mjs';
import { Random } from './random.mjs';
import { remembered } from './remembered.mjs';
import { replicas } from './replicas.mjs';
import { requests } from './requests.mjs';
import { shares } from './shares.mjs';

/** Each plays one seed, and gives the number of steps that it took. */
export const PROPERTIES = {
  local: requests('local'),
  wide: requests('wide'),
  cluster: requests('cluster'),
  observe,
  jobs: nestedJobs(false),
  'ordered-jobs': nestedJobs(true),
  backlog,
  shares,
  remembered,
  replicas,
  pacing,
};

/** What the library logs when its own code has thrown. */
const INTERNAL_ERROR = /while it was being settled|A listener of events threw/;

const clock = new Clock();
/** The run of the seed that is being played. */
let current;

const onUncaught = (error) => current.require(false, `uncaught ${error?.stack ?? error}`);

function write(line) {
  current.log.push(line);
  current.require(!INTERNAL_ERROR.test(line), line);
}

/** Takes over the clocks, the log and uncaught errors, as `check` needs. Returns the function that gives them back. */
export function install() {
  Logger.overrideLogger({ log: write, warn: write, error: write });
  process.on('uncaughtException', onUncaught);
  const uninstall = clock.install();
  return () => {
    process.off('uncaughtException', onUncaught);
    uninstall();
  };
}

/**
 * Plays one property on `firstSeed` and those after it, until it has taken `steps` steps, and lists the seeds that fail.
 * `library` has `BulkheadRegistry`, `thread` and all of core/extension.ts. `onTrace` gets a line for all that happens.
 */
export async function check(library, property, { firstSeed, steps, onTrace }) {
  const result = { steps: 0, seen: new Set(), failures: [] };
  const trace = onTrace && ((line) => onTrace(`${String(clock.now).padStart(6)} ${line}`));
  await settle();
  for (let seed = firstSeed; result.steps < steps; seed++) {
    let hasFailed = false;
    // Noted and not thrown, since the library would catch what work throws.
    const require = (holds, fault) => {
      if (holds || hasFailed) return;
      hasFailed = true;
      result.failures.push({ property, seed, fault });
      onTrace?.(`FAULT: ${fault}`);
    };
    clock.reset();
    const random = new Random(seed);
    current = {
      library,
      clock,
      require,
      seen: result.seen,
      hasFailed: () => hasFailed,
      trace,
      log: [],
      random,
    };
    try {
      result.steps += Math.max(1, await PROPERTIES[property](current));
    } catch (error) {
      require(false, error.stack);
      result.steps++;
    }
    // What a failed seed left behind must not set timers in the next.
    if (hasFailed) for (let turn = 0; turn < 20; turn++) await realTurn();
  }
  return result;
}
