import { register, type Registry, type RegistryContentType } from 'prom-client';
import type { ContextBulkhead } from '../context/index.js';
import { optionsObject, parseOptions } from '../core/config/schema.js';
import { observe } from '../core/extension.js';
import { BulkheadConfigError } from '../core/model/config-error.js';
import type { BulkheadRegistry } from '../core/registry.js';
import { contextOption, reportMetrics } from '../metrics/index.js';
import { PromClientBackend } from './prom-client-backend.js';

/** What the metrics cover besides the compartments. */
export interface PrometheusMetricsOptions {
  /** Adds its tools and agents. Default: none. */
  context?: ContextBulkhead;
}

const schema = optionsObject({ context: contextOption });

/** What removes the metrics of a closed registry. They stay for a last scrape, until another takes their place. */
const leftovers = new WeakMap<object, () => void>();

/** Adds a registry's metrics to a prom-client registry, by default the global one. Returns what removes them. */
export function registerBulkheadMetrics(
  registry: BulkheadRegistry,
  promRegistry: Registry<RegistryContentType> = register,
  options: PrometheusMetricsOptions = {},
): () => void {
  const { context } = parseOptions(schema, options, 'registerBulkheadMetrics');
  if (registry?.tree === undefined || typeof promRegistry?.registerMetric !== 'function') {
    throw new BulkheadConfigError(
      "registerBulkheadMetrics needs a BulkheadRegistry, such as app.get(BulkheadRegistry), and then prom-client's Registry.",
    );
  }
  leftovers.get(promRegistry)?.();
  if (promRegistry.getSingleMetric('bulkhead_limit') !== undefined) {
    throw new BulkheadConfigError(
      'This prom-client registry already has the metrics of a BulkheadRegistry that is still open. ' +
        'Call registerBulkheadMetrics once, or give each its own prom-client Registry.',
    );
  }

  const backend = new PromClientBackend();
  const stopReporting = reportMetrics(backend, registry, context);
  for (const metric of backend.metrics.values()) promRegistry.registerMetric(metric);
  const remove = (): void => {
    stopReporting();
    if (leftovers.get(promRegistry) === remove) leftovers.delete(promRegistry);
    for (const [name, metric] of backend.metrics)
      if (promRegistry.getSingleMetric(name) === metric) promRegistry.removeSingleMetric(name);
    backend.metrics.clear();
  };
  observe(registry, { onClose: () => backend.metrics.size > 0 && leftovers.set(promRegistry, remove) });
  return remove;
}
