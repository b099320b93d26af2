// Prints the fraction of a core that watching an idle event loop takes.
import { setTimeout as sleep } from 'node:timers/promises';
import { BulkheadRegistry } from 'nestjs-bulkhead';

const MEASURED_MS = 3000;

const registry = new BulkheadRegistry({ eventLoop: true });
await sleep(1000);
const before = process.cpuUsage();
await sleep(MEASURED_MS);
const { user, system } = process.cpuUsage(before);
console.log((user + system) / 1000 / MEASURED_MS);
await registry.close();
