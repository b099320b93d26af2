// BULKHEAD_SEED=<secret> PORT=8080 node dist/sample-app/gateway/main.js gateway.json
import { readFile } from 'node:fs/promises';
import { createGateway, type GatewayOptions } from './gateway.js';

const file = process.argv[2];
const { BULKHEAD_SEED: seed, HOST: host = '127.0.0.1', PORT: port = '8080' } = process.env;
if (!file || !seed) {
  console.error('Set BULKHEAD_SEED, and give a configuration file. See docs/routing/proxies.md.');
  process.exit(1);
}

const gateway = await createGateway({
  ...(JSON.parse(await readFile(file, 'utf8')) as GatewayOptions),
  seed,
});
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => void gateway.close());
console.log(`Gateway listening on ${await gateway.listen({ host, port: Number(port) })}`);
