export type { MapOptions } from './core/map.js';
export { Compartment } from './core/compartment.js';
export { BulkheadConfigError } from './core/model/config-error.js';
export type { Duration } from './core/model/duration.js';
export type { BulkheadEvent } from './core/model/events.js';
export {
  BulkheadFullException,
  BulkheadTimeoutException,
  type RejectionReason,
} from './core/model/exceptions.js';
export type { FleetConnection, FleetMember, FleetSnapshot, FleetStore } from './core/model/fleet-store.js';
export type { FleetStatus, Override, OverrideOptions } from './core/model/fleet.js';
export type { LeaseRequest, LeaseResult, LeaseStore } from './core/model/lease-store.js';
export type {
  BulkheadRegistryOptions,
  CallOptions,
  CompartmentChanges,
  CompartmentOptions,
  PartitionLimits,
  Priority,
  RunAsOptions,
} from './core/model/options.js';
export type { Permit } from './core/model/permit.js';
export { BulkheadRegistry, type Fleet } from './core/registry.js';
export type {
  CompartmentStatus,
  EventLoopStatus,
  PartitionStatus,
  PartitionUsage,
} from './core/model/status.js';
export { BulkheadSignal } from './nest/decorators/bulkhead-signal.decorator.js';
export { Bulkhead } from './nest/decorators/bulkhead.decorator.js';
export { SkipBulkhead } from './nest/decorators/skip-bulkhead.decorator.js';
export { BulkheadInterceptor } from './nest/bulkhead.interceptor.js';
export { BulkheadModule } from './nest/bulkhead.module.js';
export { getCompartmentToken, InjectCompartment } from './nest/decorators/inject-compartment.decorator.js';
export type {
  BulkheadModuleAsyncOptions,
  BulkheadModuleOptions,
  BulkheadOptions,
  BulkheadOptionsFactory,
  Classifier,
  Fallback,
} from './nest/options.js';
