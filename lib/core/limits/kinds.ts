import { adaptiveKind } from './adaptive/adaptive-slots.js';
import { circuitBreakerKind } from './breaker/circuit-breaker.js';
import { clusterKind } from './cluster/cluster-limit.js';
import type { LimitKind } from './limit.js';
import { pacerKind } from './pacer.js';
import { pauseKind } from './pause/pause.js';
import { tenantPauseKind } from './pause/tenant-pauses.js';
import { quotaKind } from './quota.js';
import { tenantBreakerKind } from './tenant-breaker.js';
import { tenantQuotaKind } from './tenant-quota.js';
import { tenantSlotsKind } from './tenant-slots.js';

/**
 * The limits that a compartment may have beside its slots. Where several block a call, the reason is that of a pause,
 * else that of a tenant's limit, else that of the slots, else the first here.
 */
export const LIMIT_KINDS: LimitKind[] = [
  // First, since it makes the table that the next two use.
  tenantSlotsKind,
  tenantQuotaKind,
  tenantBreakerKind,
  pacerKind,
  quotaKind,
  circuitBreakerKind,
  adaptiveKind,
  clusterKind,
  pauseKind,
  tenantPauseKind,
];
