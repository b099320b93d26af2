import type { Usage } from '../usage.js';
import { totalTokens, type Entry } from './history.js';

/** What one request to a model used, in tokens. */
export interface TokenUsage {
  inputTokens?: number;
  outputTokens?: number;
}

/** What an agent has spent over all its requests. */
export class Spend {
  tokens = 0;

  constructor(
    private readonly agent: string,
    /** `escalate` may raise it. */
    public limit: number | undefined,
    private readonly usage: Usage,
  ) {}

  get isOverLimit(): boolean {
    return this.tokens > (this.limit ?? Infinity);
  }

  /** `sent` is the history that the request carried. Each tool is charged for its results in it. */
  record({ inputTokens = 0, outputTokens = 0 }: TokenUsage, sent: readonly Entry[]): void {
    this.tokens += inputTokens + outputTokens;
    // A provider may count fewer tokens than the meter does.
    const scale = Math.min(1, inputTokens / totalTokens(sent));
    const byTool = new Map<string, number>();
    for (const { message, tokens } of sent) {
      if (message.role === 'tool' && message.tool)
        byTool.set(message.tool, (byTool.get(message.tool) ?? 0) + Math.floor(tokens * scale));
    }
    const tools = Array.from(byTool, ([tool, tokens]) => ({ tool, tokens }));
    this.usage.record({ type: 'usage', agent: this.agent, inputTokens, outputTokens, tools });
  }
}
