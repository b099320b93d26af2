import { Inject, Injectable } from '@nestjs/common';
import { Bulkhead, BulkheadSignal } from 'nestjs-bulkhead';
import type { Upstream } from '../upstream/upstream.js';
import { PARTNERS } from '../upstream/upstreams.module.js';

@Injectable()
export class SearchService {
  constructor(@Inject(PARTNERS) private readonly partners: Upstream) {}

  @Bulkhead({
    name: 'search',
    maxConcurrentCalls: 45,
    maxWaitDuration: '100ms',
    maxCallDuration: '2s',
    queueOrder: 'adaptive',
    circuitBreaker: {
      slidingWindowType: 'time',
      slidingWindowSize: 30,
      slowCallRateThreshold: 80,
      slowCallDurationThreshold: '1s',
    },
  })
  find(query: string, @BulkheadSignal() signal?: AbortSignal): Promise<string[]> {
    return this.partners.call('GET', `/products/${encodeURIComponent(query)}`, { signal });
  }
}
