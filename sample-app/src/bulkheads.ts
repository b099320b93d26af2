import { Logger } from '@nestjs/common';
import type { FastifyRequest } from 'fastify';
import { Redis } from 'ioredis';
import type { BulkheadModuleOptions, CompartmentOptions } from 'nestjs-bulkhead';
import { RedisLeaseStore } from 'nestjs-bulkhead/redis';
import { config } from './config.js';

const database: Record<string, CompartmentOptions> = {
  database: { maxConcurrentCalls: 20 },
  'database-writes': { parent: 'database', maxConcurrentCalls: 15, maxWaitDuration: '2s' },
  'database-reads': {
    parent: 'database',
    maxConcurrentCalls: 20,
    reservedCalls: 5,
    maxWaitDuration: '500ms',
  },
};

/** The payment provider allows 30 calls at once, however many copies of the shop run. */
const paymentAcrossCluster: CompartmentOptions = {
  cluster: { maxConcurrentCalls: 30, onUnavailable: { maxConcurrentCalls: 10 } },
};

function connectToRedis(url: string): RedisLeaseStore {
  return new RedisLeaseStore(new Redis(url).on('error', (error) => new Logger('Redis').warn(error.message)));
}

/** Each parent is as large as the real pool of connections that its children share. */
export function bulkheadOptions(): BulkheadModuleOptions {
  return {
    enabled: config.bulkheads !== 'off',
    eventLoop: true,
    defaults: { mode: config.bulkheads === 'observe' ? 'observe' : 'enforce' },
    compartments: {
      'order-store': { maxConcurrentCalls: 200 },
      OrderService: { parent: 'order-store' },
      payment: { ...config.payment, ...(config.redisUrl && paymentAcrossCluster) },
      billing: {
        maxConcurrentCalls: 100,
        maxWaitDuration: '1s',
        reservedForCritical: 1,
        partitions: { maxConcurrentCalls: 33 },
      },
      reports: { maxConcurrentCalls: 1, maxWaitDuration: '2s', maxQueuedCalls: 10, maxCallDuration: '10s' },
      ...(config.databaseUrl && database),
    },
    endpoints: {
      'GET /orders/:id': { parent: 'order-store', maxConcurrentCalls: 200, reservedCalls: 50 },
    },
    // A real shop takes the tenant from the signed-in user, since anybody can send a header.
    classify: (context) =>
      context.getType() === 'http'
        ? { partition: context.switchToHttp().getRequest<FastifyRequest>().headers['x-tenant']?.toString() }
        : undefined,
    leaseStore: config.redisUrl ? connectToRedis(config.redisUrl) : undefined,
  };
}
