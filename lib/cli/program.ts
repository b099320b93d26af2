import { Command, CommanderError } from 'commander';
import { defineRoutes } from './routes/command.js';
import { defineSize } from './size/command.js';

/** Runs a command line. Throws to report bad input. */
export async function run(args: string[]): Promise<void> {
  const program = new Command('nestjs-bulkhead').exitOverride().configureOutput({ outputError() {} });
  defineSize(program.command('size'));
  defineRoutes(program.command('routes'));
  try {
    await program.parseAsync(args.length > 0 ? args : ['--help'], { from: 'user' });
  } catch (error) {
    // Commander also throws after it has printed help.
    if (!(error instanceof CommanderError && error.exitCode === 0)) throw error;
  }
}
