import { maskHeaders } from '../credentials.js';
import { errorText, isError } from '../error-text.js';
import type { OutputCapper } from '../output-capper.js';
import { clip } from '../text.js';
import type { ScopedSettings } from './agent-options.js';
import type { Entry } from './history.js';
import type { AgentReport } from './report.js';
import { writeReport } from './write-report.js';

export interface Failure {
  error: unknown;
  /** The task's own report, if it gave one. */
  refused: unknown;
  history: readonly Entry[];
}

/** Logs that a task threw or gave a bad report, saves what is known, and gives the `failed` report. */
export async function failedReport(
  { error, refused, history }: Failure,
  settings: ScopedSettings,
  capper: OutputCapper,
): Promise<AgentReport> {
  const show = async (value: unknown): Promise<string> =>
    maskHeaders((await capper.show(value, { tool: settings.name })).text);
  const message = await show(isError(error) ? error.message : error).catch(() => '');
  const details = async (): Promise<string> => {
    const thrown = await show(isError(error) ? errorText(error, { stacks: true }) : error);
    return `${refused === undefined ? '' : `## report: ${await show(refused)}\n`}## error: ${thrown}\n`;
  };
  const finding = message || 'The task threw.';
  const report = await writeReport({ status: 'failed', finding, history, details }, settings, capper);
  const name = JSON.stringify(clip(settings.name, 100));
  capper.usage.log.write('error', `The task of agent ${name} failed.`, JSON.stringify(report));
  return report;
}
