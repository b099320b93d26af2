import { describeValue } from '../../core/util/describe-value.js';

/** Escaped, a name this long still fits nginx's limit of 4096 bytes for one parameter. */
const LONGEST_NAME_BYTES = 768;
/** A name that means nothing special to nginx inside quotes, and fits a hash bucket. */
const PLAIN_NAME = /^[\w.@:+=/-]{1,128}$/;

/**
 * The maps that turn the tenant in `$variable` into `$bulkhead_tenant`, and into its number in `$bulkhead_row` or 0.
 * nginx's hash lookup ignores letter case, so its find is checked against the exact name. Names that it cannot
 * take, or cannot tell apart, are matched one by one, with every special byte escaped.
 */
export function tenantMaps(rows: Map<string, number>, variable: string): string[] {
  const spellings = new Map<string, number>();
  for (const tenant of rows.keys())
    spellings.set(tenant.toLowerCase(), (spellings.get(tenant.toLowerCase()) ?? 0) + 1);

  const hashed: string[] = [];
  const scanned: string[] = [];
  for (const [tenant, row] of rows) {
    // The prefix keeps names such as "default" and "include" from being read as keywords.
    if (PLAIN_NAME.test(tenant) && spellings.get(tenant.toLowerCase()) === 1)
      hashed.push(`"t:${tenant}" "${row} ${tenant}";`);
    else scanned.push(`"~^- ${escapeBytes(tenant)}\\z" ${row};`);
  }
  return [
    `map_hash_bucket_size 512;\nmap_hash_max_size ${Math.max(2048, rows.size * 4)};`,
    block(`map $${variable} $bulkhead_tenant`, [
      `default $${variable};`,
      // Node drops the tabs around a header's value, and nginx does not.
      ...(/^http_/i.test(variable) ? [String.raw`"~^[ \t]*+(.*[^ \t])" $1;`] : []),
    ]),
    block('map "t:$bulkhead_tenant" $bulkhead_candidate', ['default "-";', ...hashed]),
    block('map "$bulkhead_candidate $bulkhead_tenant" $bulkhead_row', [
      'default 0;',
      String.raw`"~^(\d+) (\S+) \2\z" $1;`,
      ...scanned,
    ]),
  ];
}

export function block(head: string, lines: string[]): string {
  return [`${head} {`, ...lines.map((line) => `  ${line}`), '}'].join('\n');
}

function escapeBytes(tenant: string): string {
  const bytes = Buffer.from(tenant);
  if (bytes.length > LONGEST_NAME_BYTES)
    throw new Error(
      `The tenant ${describeValue(tenant)} is too long for nginx. The limit is ${LONGEST_NAME_BYTES} bytes.`,
    );
  return bytes
    .toString('latin1')
    .replace(/\W/g, (byte) => `\\x${byte.charCodeAt(0).toString(16).padStart(2, '0')}`);
}
