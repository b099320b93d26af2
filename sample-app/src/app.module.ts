import { Module } from '@nestjs/common';
import { BulkheadModule } from 'nestjs-bulkhead';
import { BulkheadAdminModule } from 'nestjs-bulkhead/admin';
import { AgentsModule } from './agents/agents.module.js';
import { AssistantModule } from './assistant/assistant.module.js';
import { BillingModule } from './billing/billing.module.js';
import { bulkheadOptions } from './bulkheads.js';
import { config } from './config.js';
import { HealthModule } from './health/health.module.js';
import { OrdersModule } from './orders/orders.module.js';
import { PartnersModule } from './partners/partners.module.js';
import { ReportsModule } from './reports/reports.module.js';
import { UpstreamsModule } from './upstream/upstreams.module.js';
import { WebhooksModule } from './webhooks/webhooks.module.js';

@Module({
  imports: [
    BulkheadModule.forRootAsync({ useFactory: bulkheadOptions }),
    BulkheadAdminModule.forRoot({ port: config.adminPort, token: config.adminToken }),
    UpstreamsModule,
    OrdersModule,
    PartnersModule,
    BillingModule,
    WebhooksModule,
    AssistantModule,
    ReportsModule,
    AgentsModule,
    HealthModule,
  ],
})
export class AppModule {}
