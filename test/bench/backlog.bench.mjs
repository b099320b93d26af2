// A backlog of 100,000 events on RabbitMQ: how much memory it takes, and how fast it drains. Argument: rounds (3).
import { connect } from 'amqplib';
import { available, startRabbitMq } from '../support/servers/index.mjs';
import { interleave, median, ratio, report, sample } from './harness.mjs';

const CONSUMER = new URL('backlog/consumer.mjs', import.meta.url);
const EVENTS = 100_000;
const MAX_HEAP_MB = 100;

async function fill(url, queue) {
  const connection = await connect(url);
  const channel = await connection.createConfirmChannel();
  await channel.assertQueue(queue);
  for (let id = 0; id < EVENTS; id++) {
    const event = { pattern: 'order', data: { id, note: 'x'.repeat(200) } };
    channel.sendToQueue(queue, Buffer.from(JSON.stringify(event)));
    if (id % 5000 === 4999) await channel.waitForConfirms();
  }
  await connection.close();
}

export async function run([rounds = 3]) {
  if (!available('rabbitmq')) return console.log('  skipped: RabbitMQ is not installed');
  const { url, stop } = await startRabbitMq();
  try {
    const measure = async (guard) => (await fill(url, guard), sample(CONSUMER, url, guard, EVENTS));
    const results = await interleave(['handler', 'provider'], measure, Number(rounds));
    for (const [guard, samples] of Object.entries(results)) {
      const of = (key) => samples.map((result) => result[key]);
      const heapMb = Math.max(...of('heapMb'));
      console.log(`With the bulkhead on the ${guard}`);
      console.log(`  events that did not run exactly once: ${Math.max(...of('wrong'))}`);
      console.log(
        `  highest live heap: ${heapMb.toFixed(0)} MB  target < ${MAX_HEAP_MB}: ${heapMb < MAX_HEAP_MB ? 'met' : 'MISSED'}`,
      );
      console.log(`  highest heap with garbage: ${Math.max(...of('usedMb')).toFixed(0)} MB`);
      console.log(`  CPU for each event: ${median(of('cpuMicros')).toFixed(0)} µs`);
      const label = `drain (${median(of('perSecond')).toFixed(0)} a second) / what the limit allows`;
      report(label, ratio(of('perSecond'), of('allowedPerSecond')), { atLeast: 0.9 });
    }
  } finally {
    await stop();
  }
}
