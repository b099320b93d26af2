import * as v from 'valibot';
import { nonEmptyText, oneOf, optionsObject, parseOptions } from '../../core/config/schema.js';
import { clip, wellFormed } from '../text.js';

const STATUSES = ['ok', 'failed', 'blocked', 'over_budget'] as const;

/** How an agent's task ended. */
export type ReportStatus = (typeof STATUSES)[number];

/** Why a report was refused. */
export type RefusalReason = 'shape' | 'too-long' | 'no-artifact';

/** All that crosses from a sub-agent to its orchestrator. */
export interface AgentReport {
  status: ReportStatus;
  /** What the orchestrator needs for its next decision. */
  keyFinding: string;
  /** Where the details are. */
  artifactPath?: string;
}

/** A report as a model gives it. */
export type ReportInput = Omit<AgentReport, 'artifactPath'> & { artifactPath?: string | null };

/** A report, for a model's structured output. Strict modes require every field, so `artifactPath` may be null. */
export const REPORT_JSON_SCHEMA = {
  type: 'object' as const,
  properties: {
    status: { type: 'string' as const, enum: [...STATUSES] },
    keyFinding: {
      type: 'string' as const,
      description: 'What the orchestrator needs for its next decision, in a few short sentences.',
    },
    artifactPath: {
      type: ['string' as const, 'null' as const],
      description: 'The path of the saved output that holds the details, or null.',
    },
  },
  required: ['status', 'keyFinding', 'artifactPath'],
  additionalProperties: false,
};

/** A report was refused. The message is written for the sub-agent, and says what to change. */
export class ReportRefusedError extends Error {
  override readonly name = 'ReportRefusedError';
  readonly code = 'CONTEXT_REPORT_REFUSED';

  constructor(
    readonly reason: RefusalReason,
    message: string,
  ) {
    super(message);
  }
}

const schema = optionsObject({
  status: oneOf(...STATUSES),
  keyFinding: nonEmptyText,
  artifactPath: v.nullish(v.string('must be a string')),
});

/** A copy of `input` with nothing but a report's three fields, or a `ReportRefusedError`. */
export function parseReport(input: unknown): AgentReport {
  try {
    const { status, keyFinding, artifactPath } = parseOptions(schema, withoutInsides(input), 'report');
    return { status, keyFinding, ...(artifactPath && { artifactPath }) };
  } catch (error) {
    const problem = wellFormed(clip((error as Error).message, 300));
    throw new ReportRefusedError('shape', `${problem} Send only { status, keyFinding, artifactPath }.`);
  }
}

/** A refusal quotes the wrong value to a model, and no field of a report is an object. */
function withoutInsides(input: unknown): unknown {
  const emptied = (value: unknown): unknown =>
    Array.isArray(value) ? [] : Object(value) === value ? {} : value;
  if (typeof input !== 'object' || input === null || Array.isArray(input)) return emptied(input);
  return Object.fromEntries(Object.entries(input).map(([key, value]) => [key, emptied(value)]));
}

export function reportTooLong(tokens: number, limit: number): ReportRefusedError {
  return new ReportRefusedError(
    'too-long',
    `The report has about ${tokens} tokens, and the limit is ${limit}. Shorten keyFinding, and leave the details in the artifact at artifactPath.`,
  );
}

export function noSuchArtifact(): ReportRefusedError {
  return new ReportRefusedError(
    'no-artifact',
    'There is no artifact at artifactPath. Give a path exactly as a shortened output gave it, or null.',
  );
}
