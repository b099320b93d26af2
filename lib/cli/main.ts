#!/usr/bin/env node
import { run } from './program.js';

// A reader such as `head` may close the pipe early, which is no error.
process.stdout.on('error', (error: NodeJS.ErrnoException) => process.exit(error.code === 'EPIPE' ? 0 : 1));

run(process.argv.slice(2)).catch((error: Error) => {
  console.error(`nestjs-bulkhead: ${error.message.replace(/^error: /, '').replaceAll('\n', ' ')}`);
  process.exitCode = 1;
});
