import { Module } from '@nestjs/common';
import { WebhookSender } from './webhook.sender.js';
import { WebhooksController } from './webhooks.controller.js';

@Module({ controllers: [WebhooksController], providers: [WebhookSender] })
export class WebhooksModule {}
