import {
  BadRequestException,
  Controller,
  DefaultValuePipe,
  Get,
  Param,
  ParseIntPipe,
  Post,
  Query,
  type PipeTransform,
} from '@nestjs/common';
import { Bulkhead } from 'nestjs-bulkhead';
import { ContextBulkhead, type ContextStatus } from 'nestjs-bulkhead/context';
import { BUDGET_TOKENS, Orchestrator, type Investigation } from './orchestrator.service.js';

const atLeast100: PipeTransform<number> = {
  transform(tokens, { data }) {
    if (tokens < 100) throw new BadRequestException(`${data} must be 100 or more.`);
    return tokens;
  },
};
const TOKENS = [new DefaultValuePipe(BUDGET_TOKENS), ParseIntPipe, atLeast100];

@Controller('agents')
export class AgentsController {
  constructor(
    private readonly orchestrator: Orchestrator,
    private readonly context: ContextBulkhead,
  ) {}

  /** With `?budgetTokens=200` the orchestrator runs out, and is suspended. */
  @Post('investigations')
  // Each one starts a process.
  @Bulkhead({ name: 'investigations', maxConcurrentCalls: 2 })
  investigate(@Query('budgetTokens', ...TOKENS) budgetTokens: number): Promise<Investigation> {
    return this.orchestrator.investigate(budgetTokens);
  }

  @Post('investigations/:id/resume')
  @Bulkhead('investigations')
  resume(
    @Param('id') id: string,
    @Query('grantTokens', ...TOKENS) grantTokens: number,
  ): Promise<Investigation> {
    return this.orchestrator.resume(id, grantTokens);
  }

  @Get('status')
  status(): ContextStatus {
    return this.context.status();
  }
}
