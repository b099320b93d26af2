import { Injectable } from '@nestjs/common';
import { ContextBulkhead, type AgentReport, type ContextAgent } from 'nestjs-bulkhead/context';
import { ShopTools } from './shop.tools.js';

const ERROR_LINE = /^ *error: ['"](.*)['"] \[(\d+) like this\]/gm;
const SHOP_FUNCTION = /(\w+) \(\S+\/pricing\.mjs:(\d+)/g;

/** Three agents, each with a window of its own. Fixed rules stand in for a model, so the sample needs no key. */
@Injectable()
export class SubAgents {
  constructor(
    private readonly context: ContextBulkhead,
    private readonly tools: ShopTools,
  ) {}

  tests(): Promise<AgentReport> {
    return this.delegate('tests', 'Run the tests and name each distinct cause of failure.', async (agent) => {
      const { content, artifactPath } = await useTool(agent, 'run_tests', await this.tools.runTests());
      // Like a model, this sees only the capped text.
      const causes = [...content.matchAll(ERROR_LINE)].map(([, message, count]) => `${count}x ${message}`);
      return causes.length === 0
        ? { status: 'ok', keyFinding: 'No repeated failures.', artifactPath }
        : { status: 'failed', keyFinding: causes.join('; '), artifactPath };
    });
  }

  /** Gets the path of the test log, not the log, and searches it for what it needs. */
  code(testLog: string): Promise<AgentReport> {
    return this.delegate('code', 'Find the lines of the shop that throw.', async (agent) => {
      const { search_artifact } = agent.artifactTools();
      const places = new Map<string, string>();
      // Each search leaves out the functions that are already known.
      for (let known = -1; known < places.size;) {
        known = places.size;
        const pattern = `^ +(?!${[...places.keys(), 'Test'].join('|')})\\w+ \\(.*/pricing\\.mjs`;
        const found = await useTool(
          agent,
          'search_artifact',
          await search_artifact.execute({ path: testLog, pattern }),
        );
        for (const [, name, line] of found.content.matchAll(SHOP_FUNCTION)) places.set(name!, line!);
      }
      const source = (
        await useTool(agent, 'read_file', await this.tools.readFile('pricing.mjs'))
      ).content.split('\n');
      const findings = [...places].map(
        ([name, line]) => `${name}, pricing.mjs:${line}: ${source[Number(line) - 1]?.trim()}`,
      );
      return findings.length === 0
        ? { status: 'blocked', keyFinding: 'The log names no line of the shop.' }
        : { status: 'ok', keyFinding: findings.join(' ') };
    });
  }

  docs(): Promise<AgentReport> {
    return this.delegate('docs', 'Find what the pricing rules promise.', async (agent) => {
      const { content } = await useTool(agent, 'read_file', await this.tools.readFile('pricing.md'));
      const rules = [...content.matchAll(/^- (.*)/gm)].map(([, rule]) => rule);
      return { status: 'ok', keyFinding: rules.join(' ') };
    });
  }

  private async delegate(
    name: string,
    task: string,
    work: (agent: ContextAgent) => Promise<AgentReport>,
  ): Promise<AgentReport> {
    const agent = this.context.agent(name, { budgetTokens: 8000 });
    await agent.pin(task);
    return agent.run(work);
  }
}

/** Records a call and its result, and gives the result as the agent's window holds it. */
async function useTool(
  agent: ContextAgent,
  tool: string,
  output: string,
): Promise<ContextAgent['messages'][number]> {
  const id = `call-${agent.messages.length}`;
  await agent.add(
    { role: 'assistant', content: '', toolCalls: [{ id, name: tool }] },
    { role: 'tool', tool, toolCallId: id, content: output },
  );
  return agent.messages.at(-1)!;
}
