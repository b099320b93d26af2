import { createHash, randomBytes } from 'node:crypto';

// Decimal, because a tokenizer packs more bits of it into a token than of hex or base64.
const VERSION_1 = /^v1-(\d{30})-(\d{18})\.txt$/;
const VERSION_2 = /^v2-\d{30}-(\d{18})-(\d{1,16})\.txt$/;

/** What the name of an artifact tells. Version 1 tells neither. */
export interface ArtifactName {
  /** Equal for the artifacts of one scope. */
  owner?: string;
  maxAgeMs?: number;
}

/** `v2-<random>-<hash of the scope>-<maxAge in ms>.txt`, so that any process knows how to treat the file. */
export function newArtifactName(scope: string | undefined, maxAgeMs: number): string {
  return `v2-${digits(randomBytes(16), 30)}-${hashOf([scope ?? null])}-${Math.ceil(maxAgeMs)}.txt`;
}

/** Gives undefined for a file that no store made. */
export function parseArtifactName(name: string): ArtifactName | undefined {
  const [, owner, maxAge] = VERSION_2.exec(name) ?? [];
  if (owner !== undefined) return { owner, maxAgeMs: Number(maxAge) };
  return VERSION_1.test(name) ? {} : undefined;
}

export function belongsTo(name: string, scope: string | undefined): boolean {
  const [, id, tag] = VERSION_1.exec(name) ?? [];
  if (id !== undefined) return tag === hashOf([id, scope ?? null]);
  return parseArtifactName(name)?.owner === hashOf([scope ?? null]);
}

export function hashOf(values: unknown[]): string {
  return digits(createHash('sha256').update(JSON.stringify(values)).digest(), 18);
}

function digits(bytes: Buffer, count: number): string {
  return String(BigInt(`0x${bytes.toString('hex')}`) % 10n ** BigInt(count)).padStart(count, '0');
}
