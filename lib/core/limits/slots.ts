import { CRITICAL, type Call } from '../model/call.js';
import type { Settings } from '../config/settings.js';
import type { Block, Limit, SlotCount } from './limit.js';

export const FULL: Block = { reason: 'full', saturates: true };
export const PARENT_FULL: Block = { reason: 'parent-full', saturates: true };

/** `maxConcurrentCalls`. Every compartment counts its slots, also one that does not enforce them. */
export class Slots implements Limit, SlotCount {
  /** Slots in use, its children's included. */
  active = 0;
  max = 0;
  /** `max`, or less while another limit holds it down. */
  limit = 0;
  enforces = true;
  reservedByChildren = 0;
  /** The part of the children's reservations that they are not using. */
  reservedIdle = 0;
  private reservedForCritical = 0;

  get reserved(): number {
    return this.reservedByChildren + this.reservedForCritical;
  }

  /** Free slots that no child has reserved. */
  get unreserved(): number {
    return this.limit - this.active - this.reservedIdle;
  }

  get isFull(): boolean {
    return this.enforces && this.active >= this.limitForNextCall;
  }

  configure({ maxConcurrentCalls, reservedForCritical }: Settings): void {
    this.limit = this.max = maxConcurrentCalls;
    this.reservedForCritical = reservedForCritical;
  }

  lowerLimit(limit: number): void {
    this.limit = limit;
  }

  check(call: Call): Block | undefined {
    return this.fits(call.weight + this.reservedIdle + this.keptFrom(call)) ? undefined : FULL;
  }

  take({ weight }: Call): void {
    this.active += weight;
  }

  release({ weight }: Call): void {
    this.active -= weight;
  }

  /** A limit of 0 is a pause and not a size, so it makes nothing too large; nor is a single slot ever. */
  maxWeight(call: Call, ownReservation = 0): number {
    if (!this.enforces || this.max === 0) return Infinity;
    const unreserved = this.max - this.keptFrom(call) - this.reservedByChildren;
    return Math.max(1, Math.min(this.max, ownReservation + Math.max(0, unreserved)));
  }

  fits(slots: number): boolean {
    return this.active + slots <= this.limitForNextCall || !this.enforces;
  }

  keptFrom({ priorityIndex }: Call): number {
    return priorityIndex === CRITICAL ? 0 : this.reservedForCritical;
  }

  /** A lowered limit below a call's weight would never see the call that could raise it again. */
  private get limitForNextCall(): number {
    return this.active === 0 ? this.max : this.limit;
  }
}

/** A parent's slots as one child's calls see them, with that child's `reservedCalls`. */
export class ParentSlots implements Limit {
  private reserved = 0;
  private held = 0;

  constructor(readonly parent: Slots) {}

  configure({ reservedCalls }: Pick<Settings, 'reservedCalls'>): void {
    this.parent.reservedByChildren += reservedCalls - this.reserved;
    this.parent.reservedIdle -= this.unused;
    this.reserved = reservedCalls;
    this.parent.reservedIdle += this.unused;
  }

  fitsReservation(weight: number): boolean {
    return this.held + weight <= this.reserved;
  }

  check(call: Call): Block | undefined {
    const { parent } = this;
    const keptForOthers = this.fitsReservation(call.weight)
      ? 0
      : parent.reservedIdle - this.unused + parent.keptFrom(call);
    return parent.fits(call.weight + keptForOthers) ? undefined : PARENT_FULL;
  }

  take({ weight }: Call): void {
    this.count(weight);
  }

  release({ weight }: Call): void {
    this.count(-weight);
  }

  maxWeight(call: Call): number {
    return this.parent.maxWeight(call, this.reserved);
  }

  private get unused(): number {
    return Math.max(0, this.reserved - this.held);
  }

  private count(slots: number): void {
    const { parent } = this;
    parent.active += slots;
    parent.reservedIdle -= this.unused;
    this.held += slots;
    parent.reservedIdle += this.unused;
  }
}
