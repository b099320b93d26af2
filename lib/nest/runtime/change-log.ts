import { Logger } from '@nestjs/common';
import type { ChangeEvent, CircuitState } from '../../core/model/events.js';
import { observe } from '../../core/extension.js';
import type { BulkheadRegistry } from '../../core/registry.js';

const CHECK_EVERY_MS = 500;
/** So that a compartment at the edge of its limit does not log on every other call. */
const QUIET_CHECKS_TO_RECOVER = 2;

interface Episode {
  startedAt: number;
  quietChecks: number;
  timer: NodeJS.Timeout;
}

/** Logs one line when trouble starts and one when it ends; never one for each call, and never a tenant's key. */
export class ChangeLog {
  private readonly logger = new Logger('Bulkhead');
  private readonly episodes = new Map<string, Episode>();
  private readonly openCircuits = new Set<string>();

  constructor(private readonly registry: BulkheadRegistry) {}

  start(): void {
    this.registry.tree.context.record.start();
    observe(this.registry, {
      onChange: (change) => this.log(change),
      onClose: () => this.episodes.forEach(({ timer }) => clearInterval(timer)),
    });
  }

  /** The registry logs the other changes itself. */
  private log(change: ChangeEvent): void {
    const { compartment } = change;
    const subject = `Compartment '${compartment}'`;
    if (change.type === 'saturated') {
      this.beginEpisode(compartment);
    } else if (change.type === 'store-changed') {
      if (change.store === 'up') this.logger.log(`${subject} has its lease store back.`);
      else
        this.logger.warn(
          `${subject} cannot reach its lease store, so cluster.onUnavailable applies: ${change.cause}`,
        );
    } else if (change.type === 'circuit-changed') {
      this.logCircuit(compartment, change.circuit);
    }
  }

  private logCircuit(compartment: string, circuit: CircuitState): void {
    const subject = `Compartment '${compartment}'`;
    if (circuit === 'closed') {
      this.openCircuits.delete(compartment);
      this.logger.log(`${subject} closed its circuit.`);
    } else if (!this.openCircuits.has(compartment)) {
      this.openCircuits.add(compartment);
      this.logger.warn(`${subject} opened its circuit after too many failures.`);
    }
  }

  private beginEpisode(name: string): void {
    const running = this.episodes.get(name);
    if (running !== undefined) {
      running.quietChecks = 0;
      return;
    }
    const { active, limit, queued, cpu } = this.registry.get(name).status();
    const cause = cpu?.paced
      ? `it is paced for using ${Math.round(cpu.utilization * 100)}% of the event loop`
      : `${active} of ${limit} slots in use`;
    this.logger.warn(`Compartment '${name}' is saturated: ${cause}, ${queued} waiting.`);
    const timer = setInterval(() => this.check(name), CHECK_EVERY_MS).unref();
    this.episodes.set(name, { startedAt: performance.now(), quietChecks: 0, timer });
  }

  private check(name: string): void {
    const episode = this.episodes.get(name)!;
    const { saturatedForMs, queued } = this.registry.get(name).status();
    episode.quietChecks = saturatedForMs > 0 || queued > 0 ? 0 : episode.quietChecks + 1;
    if (episode.quietChecks < QUIET_CHECKS_TO_RECOVER) return;
    clearInterval(episode.timer);
    this.episodes.delete(name);
    const seconds = Math.round((performance.now() - episode.startedAt) / 1000);
    this.logger.log(`Compartment '${name}' has recovered after ${seconds} s.`);
  }
}
