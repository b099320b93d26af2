import { Readable } from 'node:stream';
import { Controller, DefaultValuePipe, Get, Query, StreamableFile } from '@nestjs/common';
import { ModelService, type Answer } from './model.service.js';

async function* wordsOf(answer: Answer): AsyncGenerator<string> {
  for await (const event of answer)
    if (event.type === 'content_block_delta' && event.delta.type === 'text_delta') yield event.delta.text;
}

/** No bulkhead here: the model's takes the tenant and its plan from the request. */
@Controller('assistant')
export class AssistantController {
  constructor(private readonly model: ModelService) {}

  @Get()
  async ask(@Query('q', new DefaultValuePipe('Which tea?')) question: string): Promise<StreamableFile> {
    return new StreamableFile(Readable.from(wordsOf(await this.model.ask(question))), { type: 'text/plain' });
  }
}
