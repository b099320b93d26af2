import { Module } from '@nestjs/common';
import { ContextBulkheadModule, FileArtifactStore } from 'nestjs-bulkhead/context';
import { AgentsController } from './agents.controller.js';
import { Orchestrator } from './orchestrator.service.js';
import { ShopTools } from './shop.tools.js';
import { Snapshots } from './snapshots.service.js';
import { SubAgents } from './sub-agents.service.js';

@Module({
  imports: [
    ContextBulkheadModule.forRootAsync({
      useFactory: () => ({
        artifacts: new FileArtifactStore({ directory: process.env.ARTIFACTS_DIRECTORY, maxAge: '1h' }),
      }),
    }),
  ],
  controllers: [AgentsController],
  providers: [Orchestrator, SubAgents, ShopTools, Snapshots],
})
export class AgentsModule {}
