import * as v from 'valibot';
import { BulkheadConfigError } from '../../core/model/config-error.js';
import { numeric, optionsObject, parseOptions, wholeNumber } from '../../core/config/schema.js';

/** Options of `blastRadius`. */
export interface BlastRadiusOptions {
  /** How many nodes there are, up to 1,000,000. */
  nodes: number;
  /** How many of them each tenant gets, up to 1,000. */
  shardSize: number;
  /** How many tenants take down their own shards. Default: 1. */
  noisyTenants?: number;
}

/** What noisy tenants do to a quiet one. */
export interface BlastRadius {
  /** How many different shards there are. */
  shards: bigint;
  /** The chance, from 0 to 1, that every node of a quiet tenant is shared with some noisy one. */
  fullyCovered: number;
  /** The chance, from 0 to 1, that at least one is. */
  anyOverlap: number;
}

const fromOneTo = (max: number): v.GenericSchema<unknown, number> =>
  numeric(
    (value) => Number.isInteger(value) && value >= 1 && value <= max,
    `must be a whole number from 1 to ${max}`,
  );

const schema = optionsObject({
  nodes: fromOneTo(1_000_000),
  shardSize: fromOneTo(1000),
  noisyTenants: v.optional(wholeNumber(0), 1),
});

/** The odds of shuffle sharding with no zones and no pins, exact to the last digit of a `number`. */
export function blastRadius(options: BlastRadiusOptions): BlastRadius {
  const { nodes, shardSize, noisyTenants } = parseOptions(schema, options, '');
  if (shardSize > nodes)
    throw new BulkheadConfigError(
      `shardSize is ${shardSize}, but nodes is only ${nodes}. Add nodes or lower it.`,
    );

  let shards = 1n;
  for (let taken = 0; taken < shardSize; taken++)
    shards = (shards * BigInt(nodes - taken)) / BigInt(taken + 1);

  // Inclusion and exclusion over the sets of a quiet tenant's nodes that all noisy tenants avoid. Its terms reach
  // 2^shardSize and cancel down to as little as 1/shards, so they are integers in units of 2^-bits. The spare
  // bits keep the rounding of the powers far below what a number can show, however many noisy tenants there are.
  const bits = BigInt(bitLength(shards) + shardSize + 192);
  let fullyCovered = 0n;
  let allAvoided = 0n;
  let sets = 1n;
  let avoidingShards = shards;
  for (let size = 0; size <= shardSize; size++) {
    allAvoided = power((avoidingShards << bits) / shards, noisyTenants, bits);
    fullyCovered += (size % 2 === 0 ? sets : -sets) * allAvoided;
    sets = (sets * BigInt(shardSize - size)) / BigInt(size + 1);
    if (avoidingShards > 0n)
      avoidingShards = (avoidingShards * BigInt(nodes - size - shardSize)) / BigInt(nodes - size);
  }
  return {
    shards,
    fullyCovered: toNumber(fullyCovered, bits),
    anyOverlap: toNumber((1n << bits) - allAvoided, bits),
  };
}

function bitLength(value: bigint): number {
  return value.toString(2).length;
}

function power(base: bigint, exponent: number, bits: bigint): bigint {
  let result = 1n << bits;
  for (const digit of exponent.toString(2)) {
    result = (result * result) >> bits;
    if (digit === '1') result = (result * base) >> bits;
  }
  return result;
}

function toNumber(units: bigint, bits: bigint): number {
  const length = bitLength(units);
  const leading = Number(units >> BigInt(length - 128)) / 2 ** 127;
  return leading * 2 ** (length - 1 - Number(bits));
}
