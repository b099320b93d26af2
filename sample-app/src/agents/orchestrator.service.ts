import { Injectable, NotFoundException } from '@nestjs/common';
import {
  ContextBulkhead,
  type AgentMessage,
  type AgentReport,
  type ContextAgent,
} from 'nestjs-bulkhead/context';
import { Snapshots } from './snapshots.service.js';
import { SubAgents } from './sub-agents.service.js';

export const PLAN = [
  'Plan: 1. Run the pricing tests. 2. Find the code at fault. 3. Check it against the docs. 4. Propose a fix.',
  'Constraints: keep the public API as it is, and do not edit the tests.',
].join('\n');

export const BUDGET_TOKENS = 8000;

export interface Investigation {
  report: AgentReport;
  /** Set if it is suspended, and waits for a person to grant more tokens. */
  resumeId?: string;
  reports: Record<string, AgentReport>;
  /** The orchestrator's context at the end. */
  context: { tokens: number; budgetTokens: number; messages: AgentMessage[] };
}

/** Holds the plan, and hears nothing from its sub-agents but their reports. */
@Injectable()
export class Orchestrator {
  constructor(
    private readonly context: ContextBulkhead,
    private readonly subAgents: SubAgents,
    private readonly snapshots: Snapshots,
  ) {}

  async investigate(budgetTokens = BUDGET_TOKENS): Promise<Investigation> {
    const agent = this.context.agent('orchestrator', {
      budgetTokens,
      onOverflow: 'escalate',
      escalate: () => 'suspend',
    });
    await agent.pin(PLAN);
    return this.carryOn(agent);
  }

  async resume(id: string, grantTokens: number): Promise<Investigation> {
    const snapshot = await this.snapshots.load(id);
    if (!snapshot) throw new NotFoundException('No suspended investigation has this id.');
    return this.carryOn(await this.context.restore(snapshot, { grantTokens }));
  }

  private async carryOn(agent: ContextAgent): Promise<Investigation> {
    const report = await agent.run(async () => {
      await delegate(agent, 'tests', () => this.subAgents.tests());
      const testLog = reportsOf(agent).tests?.artifactPath;
      if (testLog !== undefined) await delegate(agent, 'code', () => this.subAgents.code(testLog));
      await delegate(agent, 'docs', () => this.subAgents.docs());
      return { status: 'ok', keyFinding: 'Every sub-agent has reported.', artifactPath: testLog };
    });
    const resumeId = report.status === 'blocked' ? await this.snapshots.save(agent.snapshot()) : undefined;
    const { tokens, budgetTokens, messages } = agent;
    return { report, resumeId, reports: reportsOf(agent), context: { tokens, budgetTokens, messages } };
  }
}

/** Like a model, this knows only from the history what has been done, so a restored agent repeats nothing. */
async function delegate(agent: ContextAgent, name: string, run: () => Promise<AgentReport>): Promise<void> {
  if (name in reportsOf(agent)) return;
  await agent.add(
    { role: 'assistant', content: '', toolCalls: [{ id: name, name }] },
    { role: 'tool', tool: name, toolCallId: name, content: JSON.stringify(await run()) },
  );
}

function reportsOf({ messages }: ContextAgent): Record<string, AgentReport> {
  const results = messages.filter(({ role }) => role === 'tool');
  // A report that was shortened to fit has a notice on its second line.
  return Object.fromEntries(results.map(({ tool, content }) => [tool, JSON.parse(content.split('\n')[0]!)]));
}
