import { Readable } from 'node:stream';
import type { ReadableStream } from 'node:stream/web';
import { Controller, DefaultValuePipe, Get, Query, StreamableFile } from '@nestjs/common';
import { ModelService } from './model.service.js';

/** No bulkhead here: the model's takes the tenant and its plan from the request. */
@Controller('assistant')
export class AssistantController {
  constructor(private readonly model: ModelService) {}

  @Get()
  async ask(@Query('q', new DefaultValuePipe('Which tea?')) question: string): Promise<StreamableFile> {
    const answer = await this.model.ask(question);
    const events = Readable.fromWeb(answer.toReadableStream() as ReadableStream);
    return new StreamableFile(events, { type: 'application/x-ndjson' });
  }
}
