import type { BreakerSettings } from '../config/settings.js';
import type { Call } from '../model/call.js';
import type { PartitionStatus } from '../model/status.js';
import { Circuit } from './breaker/circuit.js';
import type { SlidingWindow } from './breaker/windows.js';
import type { Block, CallResult, Limit, LimitHost, LimitKind } from './limit.js';
import { tenantTables, type TenantTable } from './tenant-table.js';

const PARTITION_CIRCUIT_OPEN: Block = { reason: 'partition-circuit-open', refuses: true, isTimed: true };

export const tenantBreakerKind: LimitKind = {
  reasons: ['partition-circuit-open'],
  appliesTo: ({ partitions }) => Boolean(partitions?.circuitBreaker),
  create: (_settings, host) => new TenantBreaker(tenantTables.get(host)!, host),
};

/** `partitions.circuitBreaker`: a circuit for each tenant. One that has none is closed. */
class TenantBreaker implements Limit<SlidingWindow> {
  readonly perTenant = true;

  constructor(
    private readonly table: TenantTable,
    private readonly host: LimitHost,
  ) {}

  /** The table has the settings. */
  configure(): void {}

  check({ partition }: Call): Block | undefined {
    const tenant = this.table.get(partition);
    if (tenant?.circuit?.allowsCall !== false) return undefined;
    this.table.touch(tenant);
    return PARTITION_CIRCUIT_OPEN;
  }

  take(call: Call): SlidingWindow {
    const tenant = this.table.open(call);
    return (tenant.circuit ??= new Circuit(this.table.settings.circuitBreaker as BreakerSettings)).take();
  }

  record({ partition }: Call, window: SlidingWindow, result: CallResult): void {
    const { circuit, usage } = this.table.get(partition)!;
    const wasOpen = circuit!.msUntilProbe > 0;
    circuit!.record(window, result);
    if (usage.queued === 0) return;
    if (!wasOpen && circuit!.msUntilProbe > 0) this.host.refuseTenant(partition, PARTITION_CIRCUIT_OPEN);
    this.host.wakeTenant(partition);
  }

  msUntilRoom({ partition }: Call): number {
    return this.table.get(partition)?.circuit?.msUntilProbe ?? 0;
  }

  retryAfterMs(call: Call): number {
    return this.msUntilRoom(call);
  }

  reportTenant(partition: string, status: PartitionStatus): void {
    status.circuit = this.table.get(partition)?.circuit?.state ?? 'closed';
  }
}
