import type { OutputCapper } from '../output-capper.js';
import { paced } from '../pacing.js';
import { clip, wellFormed } from '../text.js';
import type { AgentSettings } from './agent-options.js';
import type { AgentReport } from './report.js';

/** A report that the library writes is cut to fit, since there is nobody to refuse it to. */
export async function writeReport(
  status: 'failed' | 'over_budget',
  finding: string,
  history: string,
  { name, scope, reportTokens }: AgentSettings,
  capper: OutputCapper,
): Promise<AgentReport> {
  const saved = await capper.save(history, scope);
  const meter = await capper.loadMeter();
  const unsaved = saved === undefined ? ' The history was not saved.' : '';
  const fit = (artifactPath?: string): Promise<{ text: string; tokens: number } | undefined> =>
    paced(
      meter.fit(reportTokens, Math.min(finding.length, reportTokens * 4), (chars) =>
        JSON.stringify({ status, keyFinding: wellFormed(clip(finding, chars)) + unsaved, artifactPath }),
      ),
    );
  const fitted = (await fit(saved)) ?? (await fit());
  capper.usage.record({ type: 'report', agent: name, status, tokens: fitted?.tokens ?? 0 });
  return fitted ? (JSON.parse(fitted.text) as AgentReport) : { status, keyFinding: '…' };
}
