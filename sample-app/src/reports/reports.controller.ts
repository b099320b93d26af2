import { BadRequestException, Controller, DefaultValuePipe, Get, ParseIntPipe, Query } from '@nestjs/common';
import { Bulkhead } from 'nestjs-bulkhead';
import { InjectWorkers, WorkerBulkhead } from 'nestjs-bulkhead/workers';
import forecastSales, { type SalesQuery, type SalesReport } from './sales.worker.js';

const MOST_DAYS = 3650;

@Controller('reports')
export class ReportsController {
  constructor(@InjectWorkers('reports') private readonly workers: WorkerBulkhead<SalesQuery, SalesReport>) {}

  // No @Bulkhead: `run` takes the slot.
  @Get('sales')
  sales(@Query('days', new DefaultValuePipe(30), ParseIntPipe) days: number): Promise<SalesReport> {
    if (days < 1 || days > MOST_DAYS) throw new BadRequestException(`days must be from 1 to ${MOST_DAYS}.`);
    return this.workers.run({ days });
  }

  // A few milliseconds on the event loop. No two calls overlap, so only `eventLoop` can hold a flood of them back.
  @Get('tomorrow')
  @Bulkhead({ name: 'daily-report', maxWaitDuration: '100ms' })
  tomorrow(): SalesReport {
    return forecastSales({ days: 1 });
  }
}
