import { Controller, HttpCode, Inject, Param, Post } from '@nestjs/common';
import { BulkheadFullException } from 'nestjs-bulkhead';
import type { Dependencies } from '../upstream/stand-ins.js';
import { DEPENDENCIES } from '../upstream/upstreams.module.js';
import { WebhookSender } from './webhook.sender.js';

@Controller()
export class WebhooksController {
  constructor(
    private readonly sender: WebhookSender,
    @Inject(DEPENDENCIES) private readonly dependencies: Dependencies,
  ) {}

  /** Tells every subscriber, and answers with what became of each delivery. */
  @Post('orders/:id/shipment')
  @HttpCode(200)
  async ship(@Param('id') orderId: string): Promise<Record<string, number | string>> {
    const deliveries = Object.entries(this.dependencies.subscribers).map(
      async ([name, url]) => [name, await this.deliver(new URL(url), orderId)] as const,
    );
    return Object.fromEntries(await Promise.all(deliveries));
  }

  private async deliver(target: URL, orderId: string): Promise<number | string> {
    try {
      const response = await this.sender.send(target, { type: 'order.shipped', orderId });
      await response.body?.cancel();
      return response.status;
    } catch (error) {
      return error instanceof BulkheadFullException ? error.reason : 'unreachable';
    }
  }
}
