import { program } from './programs.mjs';
import { inSandbox } from './sandbox.mjs';

const ADDRESS = /replaced with (127\.0\.0\.1:(\d+))/;

/**
 * Starts librdkafka's mock cluster, since neither Debian nor conda-forge has Kafka. It makes a topic of four
 * partitions on first use, and takes three seconds to form a consumer group.
 */
export function startKafka() {
  return inSandbox('kafka', async (sandbox) => {
    // kcat insists on a broker, which the mock replaces, and lives for as long as it consumes.
    const args = ['-b', 'unused', '-X', 'test.mock.num.brokers=1', '-C', '-t', 'idle'];
    const server = sandbox.spawn(program('kcat'), args);
    await server.untilPrinted(ADDRESS);
    const [, url, port] = ADDRESS.exec(server.output);
    return { port: Number(port), url, pid: server.pid };
  });
}
