import type { ContextBulkhead, ContextStatus } from '../context/index.js';
import type { Reading, ReadingGroup, Report } from './backend.js';

type ToolStatus = ContextStatus['tools'][string];
type AgentStatus = ContextStatus['agents'][string];

const eachTool =
  (total: Exclude<keyof ToolStatus, 'outputTokens'>) =>
  ({ tools }: ContextStatus, report: Report): void =>
    Object.entries(tools).forEach(([tool, status]) => report(status[total] ?? 0, { tool }));

const eachAgent =
  (total: Exclude<keyof AgentStatus, 'reports'>) =>
  ({ agents }: ContextStatus, report: Report): void =>
    Object.entries(agents).forEach(([agent, status]) => report(status[total], { agent }));

const READINGS: Reading<ContextStatus>[] = [
  {
    name: 'bulkhead.tool.calls',
    kind: 'counter',
    unit: '{call}',
    description: 'Outputs that were measured.',
    labels: ['tool'],
    read: eachTool('calls'),
  },
  {
    name: 'bulkhead.tool.truncations',
    kind: 'counter',
    unit: '{call}',
    description: 'Outputs that were shortened to their cap.',
    labels: ['tool'],
    read: eachTool('truncations'),
  },
  {
    name: 'bulkhead.tool.raw_tokens',
    kind: 'counter',
    unit: '{token}',
    description: 'Tokens that the tool produced.',
    labels: ['tool'],
    read: eachTool('rawTokens'),
  },
  {
    name: 'bulkhead.tool.tokens',
    kind: 'counter',
    unit: '{token}',
    description: 'Tokens that passed the cap.',
    labels: ['tool'],
    read: eachTool('tokens'),
  },
  {
    name: 'bulkhead.tool.spent_tokens',
    kind: 'counter',
    unit: '{token}',
    description: "Tokens of the tool's results, in every request that carried them.",
    labels: ['tool'],
    read: eachTool('spentTokens'),
  },
  {
    name: 'bulkhead.agent.spent_tokens',
    kind: 'counter',
    unit: '{token}',
    description: 'The input and output of the requests of agents with this name.',
    labels: ['agent'],
    read: eachAgent('spentTokens'),
  },
  {
    name: 'bulkhead.agent.reports',
    kind: 'counter',
    unit: '{report}',
    description: 'Reports that crossed, by status.',
    labels: ['agent', 'status'],
    read: ({ agents }, report) => {
      for (const [agent, { reports }] of Object.entries(agents))
        for (const [status, count] of Object.entries(reports)) report(count, { agent, status });
    },
  },
  {
    name: 'bulkhead.agent.tokens',
    kind: 'counter',
    unit: '{token}',
    description: 'Tokens added to the windows of agents with this name.',
    labels: ['agent'],
    read: eachAgent('tokens'),
  },
  {
    name: 'bulkhead.agent.overflows',
    kind: 'counter',
    unit: '{overflow}',
    description: 'Times that an agent needed more than its budget.',
    labels: ['agent'],
    read: eachAgent('overflows'),
  },
  {
    name: 'bulkhead.agent.peak_tokens',
    kind: 'gauge',
    unit: '{token}',
    description: 'The most that one window has held.',
    labels: ['agent'],
    read: eachAgent('peakTokens'),
  },
  {
    name: 'bulkhead.agent.budget_tokens',
    kind: 'gauge',
    unit: '{token}',
    description: 'The budget of the agent that was active last.',
    labels: ['agent'],
    read: eachAgent('budgetTokens'),
  },
  {
    name: 'bulkhead.artifact.save_failures',
    kind: 'counter',
    unit: '{artifact}',
    description: 'Outputs and histories that could not be saved.',
    read: ({ totals }, report) => report(totals.saveFailures),
  },
];

/** The tools and agents of a context bulkhead, whose status bounds their number. */
export function contextReadings(context: ContextBulkhead): ReadingGroup<ContextStatus> {
  return { readings: READINGS, labels: [], subjects: () => [[{}, context.status()]] };
}
