import { Injectable } from '@nestjs/common';
import { Bulkhead, BulkheadSignal } from 'nestjs-bulkhead';

@Injectable()
export class WebhookSender {
  /** Each host is a tenant, so a dead one opens only its own breaker, and a 429 pauses only its own deliveries. */
  @Bulkhead({
    name: 'webhooks',
    maxWaitDuration: '1s',
    maxCallDuration: '5s',
    partitions: { maxConcurrentCalls: 4, circuitBreaker: { minimumNumberOfCalls: 5 } },
    obeyRetryAfter: true,
    classify: (context) => ({ partition: context.getArgByIndex<URL>(0).host }),
  })
  send(target: URL, event: object, @BulkheadSignal() signal?: AbortSignal): Promise<Response> {
    return fetch(target, { method: 'POST', body: JSON.stringify(event), signal });
  }
}
