// Restores the snapshots that it is sent, one for each framework, and lets each agent finish.
import { once } from 'node:events';
import { Redis } from 'ioredis';
import { ContextBulkhead } from 'nestjs-bulkhead/context';
import { RedisArtifactStore } from 'nestjs-bulkhead/redis';
import { FRAMEWORKS, stepping } from './frameworks.mjs';

process.send('ready');
const [{ port, snapshots, steps }] = await once(process, 'message');
const redis = new Redis(port, '127.0.0.1');
const context = new ContextBulkhead({ artifacts: new RedisArtifactStore(redis) });
const outcomes = {};

for (const framework of FRAMEWORKS) {
  const { name } = framework;
  const agent = await context.restore(JSON.parse(snapshots[name]), { grantTokens: 20_000 });
  const outcome = (outcomes[name] = { ran: [] });
  const model = (request) => {
    const last = request.at(-1);
    if (last.answers === 'search') {
      outcome.found = last.text;
      return { text: 'Done.' };
    }
    const answer = stepping(steps)(request);
    outcome.ran.push(...(answer.calls ?? []).map(({ id }) => id));
    if (answer.calls) return answer;
    const [path] = /redis-\S+/.exec(request.find(({ answers }) => answers === 'call-1-0').text);
    return { calls: [{ id: 'search', name: 'search_artifact', input: { path, pattern: 'ledger' } }] };
  };
  outcome.report = await agent.run(async () => {
    const { text } = await framework.serve(agent, { model, tools: { log: () => 'Fine.' } })('Go on.');
    return { status: 'ok', keyFinding: text };
  });
}
process.send(outcomes, () => process.disconnect());
redis.disconnect();
