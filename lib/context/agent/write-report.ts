import type { OutputCapper } from '../output-capper.js';
import { paced } from '../pacing.js';
import { clip, wellFormed } from '../text.js';
import type { ScopedSettings } from './agent-options.js';
import { transcript, type Entry } from './history.js';
import type { AgentReport } from './report.js';

export interface Ending {
  status: 'failed' | 'blocked' | 'over_budget';
  /** Redacted already. */
  finding: string;
  history: readonly Entry[];
  /** Gives redacted text to save after the history. */
  details?: () => Promise<string>;
}

/** A report that the library writes is cut to fit, since there is nobody to refuse it to. */
export async function writeReport(
  { status, finding, history, details }: Ending,
  { name, scope, reportTokens }: ScopedSettings,
  capper: OutputCapper,
): Promise<AgentReport> {
  let saved: string | undefined;
  try {
    saved = await capper.save(
      (await paced(transcript(history, capper))) + ((await details?.()) ?? ''),
      scope,
    );
  } catch (error) {
    // `redact` threw, and the orchestrator still needs its report.
    capper.usage.record({ type: 'save-failed', error });
  }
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
