import Anthropic from '@anthropic-ai/sdk';
import type { Stream } from '@anthropic-ai/sdk/streaming';
import { Inject, Injectable } from '@nestjs/common';
import { Bulkhead } from 'nestjs-bulkhead';
import type { Dependencies } from '../upstream/stand-ins.js';
import { DEPENDENCIES } from '../upstream/upstreams.module.js';

@Injectable()
export class ModelService {
  private readonly client: Anthropic;

  constructor(@Inject(DEPENDENCIES) { modelUrl }: Dependencies) {
    // The SDK's own retries would hide a 429 from `obeyRetryAfter`.
    this.client = new Anthropic({ baseURL: modelUrl, apiKey: 'stand-in', maxRetries: 0 });
  }

  /** The slot is held until the last word is read, or the reader leaves. */
  @Bulkhead('model')
  ask(question: string): Promise<Stream<Anthropic.RawMessageStreamEvent>> {
    const messages = [{ role: 'user' as const, content: question }];
    return this.client.messages.create({ model: 'stand-in', max_tokens: 100, messages, stream: true });
  }
}
