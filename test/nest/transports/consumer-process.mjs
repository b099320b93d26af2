// Prints the id of each event that it has run. Arguments: the microservice's options, where the bulkhead is,
// and the first id whose work hangs.
import { writeSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { startConsumer } from '../../support/event-consumer.mjs';

async function work(id) {
  await sleep(id >= Number(process.argv[4]) ? 60_000 : 20);
  writeSync(1, `${id}\n`);
}

await startConsumer(JSON.parse(process.argv[2]), process.argv[3], work, { shutdownTimeout: '2s' });
