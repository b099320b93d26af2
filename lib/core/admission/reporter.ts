import type { CompartmentReport, ReportedLimits } from '../model/report.js';
import { History, STEP_MS, type Counts } from '../stats/history.js';
import { now } from '../util/clock.js';
import type { CompartmentTree } from './compartment-tree.js';
import type { CompartmentNode } from './node.js';
import { partitionStatusOf, statusOf } from './status.js';

const NO_CALLS: Counts = { calls: 0, admitted: 0, rejected: 0, rejectedBy: {} };

/** Describes every compartment for the fleet and the admin page. Once started, it keeps their history. */
export class Reporter {
  private readonly histories = new Map<CompartmentNode, History>();
  private timer: NodeJS.Timeout | undefined;
  private sampledAt = now();

  constructor(private readonly tree: CompartmentTree) {}

  start(): void {
    if (this.timer !== undefined) return;
    this.sampledAt = now();
    for (const node of this.tree.nodes.values())
      this.histories.set(node, new History(countsOf(node), this.sampledAt));
    this.timer = setInterval(() => this.sample(), STEP_MS).unref();
  }

  stop(): void {
    clearInterval(this.timer);
    this.timer = undefined;
  }

  /** For the fleet, where most compartments have refused nothing and their zeros would add up. */
  compartments(): Record<string, CompartmentReport> {
    const reports = this.compartmentsInFull();
    for (const { recent } of Object.values(reports)) {
      const first = recent.rejected.findIndex(Boolean);
      recent.rejected = first < 0 ? [] : recent.rejected.slice(first);
    }
    return reports;
  }

  compartmentsInFull(): Record<string, CompartmentReport> {
    return Object.fromEntries([...this.tree.nodes].map(([name, node]) => [name, this.reportOf(node)]));
  }

  private reportOf(node: CompartmentNode): CompartmentReport {
    // Completed in place: a spread with further keys takes longer than all the rest.
    const report = statusOf(node, { partitions: true }) as CompartmentReport;
    const { recent, trouble, callsIn15Minutes } = this.historyOf(node).report(countsOf(node));
    report.configuredCalls = this.tree.definedLimits.get(node.name)!;
    const resizedTo = this.tree.definitionOf(node.name).changes?.maxConcurrentCalls;
    if (resizedTo !== report.configuredCalls) report.resizedTo = resizedTo;
    const refused = report.topPartitions?.filter(({ rejected }) => rejected > 0);
    if (refused?.length)
      report.refusedPartitions = refused.map(({ partition }) => partitionStatusOf(node, partition));
    report.callsIn15Minutes = callsIn15Minutes;
    report.limits = limitsOf(node);
    report.recent = recent;
    report.trouble = trouble;
    return report;
  }

  private sample(): void {
    for (const node of this.tree.nodes.values()) this.historyOf(node).endStep(countsOf(node));
    this.sampledAt = now();
  }

  /** A compartment that was created since the last sample had no calls then. */
  private historyOf(node: CompartmentNode): History {
    if (!this.histories.has(node)) this.histories.set(node, new History(NO_CALLS, this.sampledAt));
    return this.histories.get(node)!;
  }
}

function countsOf(node: CompartmentNode): Counts {
  const refuser = (node.settings.mode === 'observe' && node.shadow?.node) || node;
  const { admitted, rejected, cancelled } = node.counters.totals;
  node.queue.updateSaturation();
  return {
    calls: admitted + rejected + cancelled,
    admitted,
    rejected: refuser.counters.totals.rejected,
    rejectedBy: { ...refuser.counters.rejectedBy },
    saturatedForMs: node.saturation.durationMs,
  };
}

function limitsOf({ settings, traffic }: CompartmentNode): ReportedLimits {
  const { reservedForCritical, quota, cluster } = settings;
  const partitions: ReportedLimits['partitions'] = settings.partitions;
  return {
    reservedForCritical: reservedForCritical || undefined,
    quota,
    partitions: partitions && { maxConcurrentCalls: partitions.maxConcurrentCalls, quota: partitions.quota },
    cluster,
    poolSize: traffic.poolSize,
  };
}
