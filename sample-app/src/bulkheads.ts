import { Logger, type ExecutionContext } from '@nestjs/common';
import type { FastifyRequest } from 'fastify';
import { Redis } from 'ioredis';
import type { BulkheadModuleOptions, CallOptions, CompartmentOptions } from 'nestjs-bulkhead';
import { RedisFleetStore, RedisLeaseStore } from 'nestjs-bulkhead/redis';
import { config } from './config.js';

const CLIENTS_GIVE_UP_AFTER_MS = 30_000;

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

/** The model's provider allows 30 calls a second. With Redis, all copies of the shop share them. */
const modelQuota = { tokens: 30, per: '1s' } as const;
const modelLimit: CompartmentOptions = config.redisUrl
  ? { cluster: { quota: modelQuota, onUnavailable: { quota: { tokens: 10, per: '1s' } } } }
  : { quota: modelQuota };

function storesAt(url: string): Pick<BulkheadModuleOptions, 'leaseStore' | 'fleetStore'> {
  const redis = new Redis(url).on('error', (error) => new Logger('Redis').warn(error.message));
  return { leaseStore: new RedisLeaseStore(redis), fleetStore: new RedisFleetStore(redis) };
}

/** A real shop takes the tenant and its plan from the signed-in user, since anybody can send a header. */
function classify(context: ExecutionContext): CallOptions | undefined {
  if (context.getType() !== 'http') return undefined;
  const { headers } = context.switchToHttp().getRequest<FastifyRequest>();
  return {
    partition: headers['x-tenant']?.toString(),
    plan: headers['x-plan']?.toString(),
    deadline: Date.now() + CLIENTS_GIVE_UP_AFTER_MS,
  };
}

/** Each parent is as large as the real pool of connections that its children share. */
export function bulkheadOptions(): BulkheadModuleOptions {
  return {
    enabled: config.bulkheads !== 'off',
    eventLoop: true,
    refuseBeforeBody: true,
    defaults: { mode: config.bulkheads === 'observe' ? 'observe' : 'enforce' },
    compartments: {
      'order-store': { maxConcurrentCalls: 200 },
      OrderService: { parent: 'order-store' },
      payment: { ...config.payment, ...(config.redisUrl && paymentAcrossCluster) },
      billing: {
        maxConcurrentCalls: 100,
        maxWaitDuration: '1s',
        reservedForCritical: 1,
        fairness: 'time',
        partitions: { maxConcurrentCalls: 33, plans: { pro: { maxConcurrentCalls: 66, share: 3 } } },
      },
      model: {
        ...modelLimit,
        obeyRetryAfter: { scope: 'compartment' },
        partitions: {
          maxConcurrentCalls: 2,
          quota: { tokens: 10, per: '1m' },
          plans: { pro: { maxConcurrentCalls: 10, quota: { tokens: 6000, per: '1m' } } },
        },
      },
      reports: { maxConcurrentCalls: 1, maxWaitDuration: '2s', maxQueuedCalls: 10, maxCallDuration: '10s' },
      ...(config.databaseUrl && database),
    },
    endpoints: {
      'GET /orders/:id': { parent: 'order-store', maxConcurrentCalls: 200, reservedCalls: 50 },
    },
    classify,
    ...(config.redisUrl && storesAt(config.redisUrl)),
  };
}
