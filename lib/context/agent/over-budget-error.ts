import type { AgentReport } from './report.js';

/** An agent passed a limit, and has ended or is suspended. `cause` is what its summariser or hook threw, if anything. */
export class OverBudgetError extends Error {
  override readonly name = 'OverBudgetError';
  readonly code = 'CONTEXT_OVER_BUDGET';

  constructor(
    /** The `over_budget` report, or the `blocked` one of a suspended agent. Its `artifactPath` leads to the history. */
    readonly report: AgentReport,
    options?: ErrorOptions,
  ) {
    super(report.keyFinding, options);
  }
}
