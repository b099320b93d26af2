import { Controller, Get, Header } from '@nestjs/common';
import { BulkheadRegistry } from 'nestjs-bulkhead';
import { registerBulkheadMetrics } from 'nestjs-bulkhead/prometheus';
import { register } from 'prom-client';

@Controller('metrics')
export class MetricsController {
  constructor(bulkheads: BulkheadRegistry) {
    registerBulkheadMetrics(bulkheads, register);
  }

  @Get()
  @Header('content-type', register.contentType)
  read(): Promise<string> {
    return register.metrics();
  }
}
