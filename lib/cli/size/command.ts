import type { Command } from 'commander';
import { describeValue } from '../../core/util/describe-value.js';
import { countUpTo, duration, oneOf, rate, repeated } from '../flag-values.js';
import { print } from '../text.js';
import { advise } from './advice.js';
import { adviseFromLogs, type LogFlags } from './log-advice.js';
import { describeAdvice, describeLogAdvice } from './report.js';

interface Flags extends LogFlags {
  rate?: number;
  latency?: number;
  json?: true;
}

const LOG_FLAGS = 'Options for a log:';

export function defineSize(command: Command): void {
  command
    .summary('Advise a limit from a rate and a latency, or from an access log')
    .description("Advises maxConcurrentCalls by Little's Law: arrival rate x hold time, plus headroom.")
    .argument('[logs...]', 'CSV, JSON Lines or text, gzipped or not, in any order; - is standard input')
    .option('--rate <rate>', 'Calls at the normal peak: 300, 300/s, 18000/min or 5000/h', rate)
    .option('--latency <duration>', 'The mean time that a call holds its slot: 100ms, 0.5s', duration)
    .option('--hang <duration>', 'How long a call takes when its dependency hangs', duration, 10_000)
    .option('--processes <count>', 'Share the traffic among this many processes', countUpTo(1e9), 1)
    .option('--json', 'Print JSON')
    .optionsGroup(LOG_FLAGS)
    .option('--window <duration>', 'The peak is the busiest stretch of this length', duration, 60_000)
    .option('--keep-outages', 'Count slow and failing stretches too')
    .option('--prefix <path>', "The application's global prefix, which endpoints leave out: /api")
    .option('--route <path>', 'A route as its controller declares it: /users/:name. Repeatable', repeated)
    .option('--latency-unit <unit>', 's, ms, us or ns, if the log has none', oneOf('s', 'ms', 'us', 'ns'))
    .option('--date-order <order>', 'dmy or mdy, for dates such as 01/02/2026', oneOf('dmy', 'mdy'))
    .option('--decimal <mark>', 'point or comma, for numbers such as 1,234', oneOf('point', 'comma'))
    .action(size);
  for (const role of ['time', 'latency', 'method', 'path', 'status'])
    command.option(`--${role}-column <name>`, `The column with the ${role}; a nested field has dots`);
}

async function size(files: string[], flags: Flags, command: Command): Promise<void> {
  const { rate: callsPerSecond, latency, processes, json } = flags;
  if (files.length > 0) {
    if (callsPerSecond || latency)
      throw new Error(`Give --rate and --latency, or a log (${describeValue(files[0])}), but not both.`);
    return print(await adviseFromLogs(files, flags), json, (advice) => describeLogAdvice(advice, processes));
  }
  if (!callsPerSecond || !latency)
    throw new Error('Give both --rate and --latency, or an access log (- for standard input). See --help.');
  const logFlags = command.options.filter((option) => option.helpGroupHeading === LOG_FLAGS);
  const stray = logFlags.find((option) => command.getOptionValueSource(option.attributeName()) === 'cli');
  if (stray) throw new Error(`${stray.long} is for an access log. Leave it out.`);
  const advice = advise(callsPerSecond / processes, latency, flags.hang);
  print(advice, json, () => describeAdvice(advice, processes));
}
