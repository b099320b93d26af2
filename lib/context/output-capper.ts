import { BulkheadConfigError } from '../core/model/config-error.js';
import type { ArtifactStore } from './artifacts/artifact-store.js';
import { Origins } from './artifacts/origins.js';
import { isControlFlow } from './control-flow.js';
import { CountedOutputs } from './counted-outputs.js';
import { maskHeaders } from './credentials.js';
import { isError } from './error-text.js';
import { paced, pause } from './pacing.js';
import { checkedRedact, type Redact } from './redact.js';
import type { OutputKind } from './shorten/excerpt.js';
import { shorten } from './shorten/shorten.js';
import { isUnread, show, type Shown } from './to-text.js';
import type { Measure, TokenMeter } from './token-meter.js';
import type { Usage } from './usage.js';

/** A tool's output, ready for a model. */
export interface CappedOutput {
  /** Never over the cap, notice and path included. */
  text: string;
  /** The tokens of `text`. */
  tokens: number;
  truncated: boolean;
  /** Where all of the output is. Absent if it was not truncated, or could not be saved. */
  artifactPath?: string;
}

export interface Cap {
  maxTokens: number;
  tool: string;
  scope?: string;
  kind?: OutputKind;
  agent?: string;
}

/** What shortening needs of a cap. */
export type Cut = Pick<Cap, 'maxTokens' | 'scope' | 'kind'>;

/** Measures, saves and shortens text. Its options have been checked by the caller. */
export class OutputCapper {
  readonly origins = new Origins();
  readonly counted = new CountedOutputs();
  private readonly redactText?: Redact;

  constructor(
    readonly store: ArtifactStore,
    readonly loadMeter: () => Promise<TokenMeter>,
    readonly usage: Usage,
    redact?: Redact,
  ) {
    this.redactText = redact && checkedRedact(redact);
  }

  /** Applies the option `redact` to a text that does not come through `show` or `cap`. It throws if that does. */
  redact(text: string): string {
    return this.redactText && text ? this.redactText(text) : text;
  }

  async measure(text: string, limit?: number): Promise<Measure> {
    return paced((await this.loadMeter()).measure(text, limit));
  }

  /** Any value as text, without credentials and redacted. */
  async show(raw: unknown, cap: Pick<Cap, 'tool'>): Promise<Shown> {
    if (isUnread(raw)) {
      throw new BulkheadConfigError(
        `The output of ${cap.tool} is a promise, a stream or a Response. Await it or read it, and give its content.`,
      );
    }
    return paced(show(raw, this.redactText));
  }

  async cap(raw: unknown, cap: Cap): Promise<CappedOutput> {
    return this.capShown((await this.show(raw, cap)).text, cap);
  }

  /** Caps a text that `show` or `redact` gave. */
  async capShown(text: string, cap: Cap): Promise<CappedOutput> {
    const { tokens, fits } = await this.measure(text, cap.maxTokens);
    const output = fits ? { text, tokens, truncated: false } : await this.cut(text, cap);
    this.record(cap, tokens, output);
    this.counted.add(output.text, { tool: cap.tool, truncated: output.truncated });
    return output;
  }

  /** Runs a tool, and caps what it throws. */
  async attempt<Result>(execute: () => Result, cap: Cap): Promise<Awaited<Result>> {
    try {
      return await execute();
    } catch (error) {
      throw await this.capError(error, cap);
    }
  }

  /** What to throw in place of `error`: itself, or a copy whose message is within the cap and holds no credentials. */
  async capError(error: unknown, cap: Cap): Promise<unknown> {
    if (isControlFlow(error)) return error;
    const { text: message, safeCopy } = await paced(
      show(isError(error) ? error.message : error, this.redactText),
    );
    const { text, artifactPath } = await this.capShown(maskHeaders(message), { ...cap, kind: undefined });
    if (text === message && !safeCopy) return error;
    const identity = isError(error) && { name: error.name, code: (error as { code?: unknown }).code };
    return Object.assign(new Error(text, { cause: error }), identity, { artifactPath });
  }

  record(
    { tool, agent }: Cap,
    rawTokens: number,
    { tokens, truncated, artifactPath }: Omit<CappedOutput, 'text'>,
  ): void {
    this.usage.record({ type: 'tool-output', tool, agent, rawTokens, tokens, truncated, artifactPath });
  }

  /** Gives undefined when the store fails: a full disk must not fail the tool, or lift the cap. */
  async save(text: string, scope: string | undefined): Promise<string | undefined> {
    try {
      return await this.store.save(text, { scope });
    } catch (error) {
      this.usage.record({ type: 'save-failed', error });
      return undefined;
    }
  }

  /** Saves `text`, unless it is at `savedAt` or came from an artifact, and shortens it. */
  async cut(text: string, cut: Cut, savedAt?: string): Promise<CappedOutput> {
    // An artifact that cannot be read any more leaves `text` as all there is.
    const remade = await this.remake(text, cut).catch(() => undefined);
    return remade ?? this.shorten(text, cut, savedAt ?? (await this.save(text, cut.scope)));
  }

  /** `artifactPath` is where `text` was saved, if it could be. `remark` opens the notice. */
  async shorten(
    text: string,
    { maxTokens, kind }: Cut,
    artifactPath: string | undefined,
    remark = '',
  ): Promise<CappedOutput> {
    const endings =
      artifactPath === undefined
        ? ['The rest was not saved.']
        : [`Full output: ${artifactPath} `, 'Its path is too long to show.'];
    const notices = endings.map((ending) => `[${remark}Shortened. ${ending}]`);
    const short = await shorten(text, { maxTokens, kind, notices }, await this.loadMeter());
    if (artifactPath === undefined) return { ...short, truncated: true };
    // Without its path, an excerpt could equal that of another output.
    if (short.text.includes(artifactPath)) this.origins.remember(short.text, { path: artifactPath, kind });
    return { ...short, truncated: true, artifactPath };
  }

  /** An excerpt of an excerpt, or of a page, would have the wrong line numbers and a path to only a part. */
  private async remake(text: string, { maxTokens, scope }: Cut): Promise<CappedOutput | undefined> {
    const origin = this.origins.of(text);
    const chunks = origin && (await this.store.open(origin.path, { scope }));
    if (!chunks) return undefined;
    if (origin.page) {
      const page = await origin.page(chunks, maxTokens);
      this.origins.remember(page, origin);
      const { tokens } = await this.measure(page);
      return { text: page, tokens, truncated: true, artifactPath: origin.path };
    }
    let whole = '';
    for await (const chunk of chunks) {
      await pause();
      whole += chunk;
    }
    return this.shorten(whole, { maxTokens, kind: origin.kind }, origin.path);
  }
}
