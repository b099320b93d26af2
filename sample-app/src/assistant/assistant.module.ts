import { Module } from '@nestjs/common';
import { AssistantController } from './assistant.controller.js';
import { ModelService } from './model.service.js';

@Module({ controllers: [AssistantController], providers: [ModelService] })
export class AssistantModule {}
