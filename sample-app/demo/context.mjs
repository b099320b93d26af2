// A test log of 40,000 tokens meets an orchestrator's context window, without and with bulkheads.
import { NestFactory } from '@nestjs/core';
import { ContextBulkhead } from 'nestjs-bulkhead/context';
import { AgentsModule } from '../../dist/sample-app/agents/agents.module.js';
import { BUDGET_TOKENS, Orchestrator, PLAN } from '../../dist/sample-app/agents/orchestrator.service.js';
import { ShopTools } from '../../dist/sample-app/agents/shop.tools.js';

const app = await NestFactory.createApplicationContext(AgentsModule, { logger: ['error', 'warn'] });
const context = app.get(ContextBulkhead);

const number = (value) => value.toLocaleString('en');
const show = (lines) => console.log(lines.map((line) => `  | ${line}`).join('\n'));

/** What a loop that drops the oldest text is left with. */
async function newestLines(text) {
  const kept = [];
  let tokens = 0;
  for (const line of text.split('\n').reverse()) {
    tokens += await context.countTokens(`${line}\n`);
    if (tokens > BUDGET_TOKENS) break;
    kept.unshift(line);
  }
  return kept;
}

function verdict(window, causes) {
  const named = causes.filter((cause) => window.replace(/\d+/g, '').includes(cause)).length;
  console.log(
    `  The plan is ${window.includes(PLAN) ? 'intact' : 'gone'}. It shows ${named} of ${causes.length} causes.`,
  );
}

const log = await app.get(ShopTools).runTests();
const causes = [
  ...new Set([...log.matchAll(/error: .(.*).$/gm)].map(([, message]) => message.replace(/\d+/g, ''))),
];

console.log(
  `Before: one context of ${number(BUDGET_TOKENS)} tokens takes a test log of ${number(await context.countTokens(log))}`,
);
const before = await newestLines(`${PLAN}\n${log}`);
show([...before.slice(0, 5), `... and ${before.length - 5} more lines of the log`]);
verdict(before.join('\n'), causes);

const { reports, context: after } = await app.get(Orchestrator).investigate();
console.log(`\nAfter: sub-agents read the log, and the orchestrator's context holds ${after.tokens} tokens`);
const window = after.messages.flatMap(({ content }) => content || []).join('\n');
show(window.split('\n'));
verdict(window, causes);
const { rawTokens, tokens } = context.status().tools.run_tests;
const reportTokens = await context.countTokens(JSON.stringify(reports.tests));
console.log(
  `  About ${number(rawTokens)} tokens of log, ${number(tokens)} for the tests agent, ${reportTokens} in its report.`,
);

await app.close();
