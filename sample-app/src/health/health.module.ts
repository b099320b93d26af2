import { Module } from '@nestjs/common';
import { TerminusModule } from '@nestjs/terminus';
import { BulkheadHealthIndicator } from 'nestjs-bulkhead/health';
import { HealthController } from './health.controller.js';
import { MetricsController } from './metrics.controller.js';

@Module({
  imports: [TerminusModule],
  controllers: [HealthController, MetricsController],
  providers: [BulkheadHealthIndicator],
})
export class HealthModule {}
