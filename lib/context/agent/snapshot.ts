import { createHash } from 'node:crypto';
import { BulkheadConfigError } from '../../core/model/config-error.js';
import { describeValue } from '../../core/util/describe-value.js';
import type { AgentLimit } from '../context-events.js';
import type { OutputCapper } from '../output-capper.js';
import { show, type Shown } from '../to-text.js';
import type { AgentOptions } from './agent-options.js';
import { isRedacted, type Sourced } from './history.js';

const VERSION = 1;

/** An agent as plain JSON. Store it as it is: its other fields are for `ContextBulkhead.restore` alone. */
export interface AgentSnapshot {
  /** The format. Later releases read every earlier one. */
  version: number;
  /** The agent's name. */
  name: string;
}

/** What format 1 holds, beside `version` and `checksum`. */
export interface SavedAgent {
  name: string;
  options: Omit<AgentOptions, 'summarize' | 'escalate'>;
  spentTokens: number;
  /** The limit that suspended it. */
  passed?: AgentLimit;
  history: Sourced[];
  /** Identifies the history that an SDK had offered, in case the SDK kept it and offers it again. */
  offeredKey?: string;
}

export function writeSnapshot(agent: SavedAgent, capper: OutputCapper): AgentSnapshot {
  const history = agent.history.map((entry) => redacted(entry, capper));
  const plain = JSON.parse(JSON.stringify({ version: VERSION, ...agent, history })) as AgentSnapshot;
  return Object.assign(plain, { checksum: checksumOf(plain) });
}

export function readSnapshot(snapshot: unknown): SavedAgent {
  const { checksum, ...saved } = Object(snapshot) as { checksum?: unknown; version?: unknown };
  const { version } = saved;
  // A string is not quoted, since it may be the whole history.
  if (typeof snapshot === 'string')
    throw new BulkheadConfigError('The snapshot is a string. Give restore the result of JSON.parse.');
  if (typeof version !== 'number') {
    throw new BulkheadConfigError(
      `The snapshot is damaged, or did not come from agent.snapshot(): its version is ${describeValue(version)}.`,
    );
  }
  if (version > VERSION) {
    throw new BulkheadConfigError(
      `The snapshot has format version ${version}, and this release reads up to ${VERSION}. Restore it with a later release of nestjs-bulkhead.`,
    );
  }
  if (checksum !== checksumOf(saved)) {
    throw new BulkheadConfigError(
      'The snapshot is damaged: it does not match its checksum. Store all that agent.snapshot() gives, unchanged.',
    );
  }
  return structuredClone(saved) as SavedAgent;
}

/** The SDK's form is kept only if it holds nothing to hide. Without it, the SDK gets the message's text and calls. */
function redacted(entry: Sourced, capper: OutputCapper): Sourced {
  let hidesSome = false;
  const hide = <Value>(value: Value): Value => {
    const { safeCopy } = showNow(value, capper);
    hidesSome ||= safeCopy !== undefined;
    return safeCopy ? (safeCopy() as Value) : value;
  };
  const { origin, native } = entry;
  const { data: _unsaved, ...message } = entry.message;
  if (!isRedacted(entry)) message.content = hide(message.content);
  message.toolCalls = message.toolCalls?.map((call) => ({ ...call, input: hide(call.input) }));
  if (native) hide(JSON.parse(native.json));
  return { message, origin, native: hidesSome ? undefined : native };
}

function showNow(value: unknown, capper: OutputCapper): Shown {
  const steps = show(value, (text) => capper.redact(text));
  for (let step = steps.next(); ; step = steps.next()) if (step.done) return step.value;
}

/** Keys are sorted, because a database may store them in another order. */
function checksumOf(value: object): string {
  const sorted = (_key: string, inner: unknown): unknown =>
    typeof inner === 'object' && inner !== null && !Array.isArray(inner)
      ? Object.fromEntries(Object.entries(inner).sort(([a], [b]) => (a < b ? -1 : 1)))
      : inner;
  return createHash('sha256').update(JSON.stringify(value, sorted)).digest('base64url');
}
