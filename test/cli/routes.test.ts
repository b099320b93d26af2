import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { ShardRouter } from 'nestjs-bulkhead/routing';
import { beforeEach, describe, expect, it, vi } from 'vitest';
import { command, file, folder, named, utf16, XLSX } from './support.js';

const seed = 'a-very-secret-seed';
beforeEach(() => void vi.stubEnv('BULKHEAD_SEED', seed));

const routes = (...args: string[]) => command('routes', ...args);
const json = async (...args: string[]) => JSON.parse(await routes(...args, '--json'));

const eight = { nodes: named('n', 8), shardSize: 2 };
const pools = {
  big: { nodes: ['big0', 'big1'], tenants: ['acme'] },
  reports: { nodes: named('r', 4), shardSize: 2, trafficClasses: ['reports'] },
};

describe('shards', () => {
  it.each(['yaml', 'YML'])('reads tenants from a list in a .%s', async (extension) => {
    const shards = await json(file(eight), '--tenants', file('# ours\n- acme\n- 007\n', extension));
    expect(shards.map(({ tenant }) => tenant)).toEqual(['acme', '007']);
  });

  it("shows the router's shards", async () => {
    const router = new ShardRouter({ ...eight, pools, seed });
    const layout = file({ ...eight, pools });
    expect(await routes(layout, '--tenant', 'globex')).toBe(
      `globex: ${router.shardFor('globex').join(', ')}`,
    );
    expect(
      await json(layout, '--tenant', 'acme', '--tenant', 'globex', '--traffic-class', 'reports'),
    ).toEqual([
      { tenant: 'acme', shard: router.shardFor('acme') },
      { tenant: 'globex', shard: router.shardFor('globex', { trafficClass: 'reports' }) },
    ]);
  });

  it('takes the seed from a file, without its line ending', async () => {
    const expected = await routes(file(eight), '--tenants', file(named('t', 20)));
    vi.stubEnv('BULKHEAD_SEED', 'another');
    const seedFile = file(`${seed}\r\n \r\n`, 'txt');
    expect(await routes(file(eight), '--tenants', file(named('t', 20)), '--seed-file', seedFile)).toBe(
      expected,
    );
  });

  it('keeps YAML names that look like numbers, with any line ending', async () => {
    const layout = file(
      'shardSize: 1\rnodes: [a]\r\npools:\n  p: { nodes: [1e3], tenants: [007] }\n',
      'yaml',
    );
    expect(await routes(layout, '--tenant', '007')).toBe('007: 1e3');
  });

  it.each([
    ['txt', '\uFEFFacme\r\n\r\n  Zoë, Inc \r\nacme\r\n'],
    ['txt', 'acme\rZoë, Inc'],
    ['CSV', '\uFEFFacme;;\r\n;;\r\n"Zoë, Inc";;\r\n'],
    ['txt', utf16('acme\nZoë, Inc\n')],
    ['txt', utf16('\nMandant\n-------\nacme\nZoë, Inc\n')],
    ['csv', utf16('#TYPE Selected.System.String\n"Name"\n"acme"\n"Zoë, Inc"\n')],
    ['csv', 'sep=,\nacme\n"Zoë, Inc"'],
    ['csv', 'sep=;\nTenant ID;\nacme;\nZoë, Inc;'],
    ['csv', 'tenant\nacme\ntenant\n "Zoë, Inc"'],
    ['csv', 'plan,Tenant,since\ngold,acme,2020\n,"Zoë, Inc",2021'],
    ['txt', 'Tenants\n\ntenant_id\nacme\nZoë, Inc'],
    ['txt', 'customer_id\nacme\nZoë, Inc'],
    ['json', utf16('["acme", "Zoë, Inc"]')],
    ['json', '["acme", "Zoë, Inc"]'],
  ])('reads tenants from a .%s file', async (extension, content) => {
    const shards = await json(file(eight), '--tenants', file(content, extension));
    expect(shards.map(({ tenant }: any) => tenant)).toEqual(['acme', 'Zoë, Inc']);
  });

  it('names the heading that it drops, and drops none from JSON', async () => {
    const note = vi.spyOn(console, 'error').mockImplementation(() => {});
    expect(await json(file(eight), '--tenants', file('name\nacme', 'txt'))).toHaveLength(1);
    expect(await json(file(eight), '--tenants', file(['name', 'acme']))).toHaveLength(2);
    expect(note.mock.calls).toEqual([[expect.stringContaining("Took 'name' as a heading")]]);
    note.mockRestore();
  });

  it('reads a layout and a seed in UTF-16', async () => {
    const [layout, seedFile] = [file(utf16(JSON.stringify(eight))), file(utf16(`${seed}\n`))];
    expect(await routes(layout, '--tenant', 'a', '--seed-file', seedFile)).toBe(
      await routes(file(eight), '--tenant', 'a'),
    );
  });

  it('prints control characters in a name as text', async () => {
    expect(await routes(file(eight), '--tenant', 'a\n\x1b[2J\x9b')).toMatch(
      /^"a\\n\\u001b\[2J\\u\{9b\}": n\d, n\d$/,
    );
  });
});

describe('blast radius', () => {
  it('is exact with no zones and no pins, and needs no seed', async () => {
    vi.stubEnv('BULKHEAD_SEED', undefined);
    const output = await routes(file(eight));
    expect(output).toContain('Exact, over 28 possible shards');
    expect(output).toContain('its whole shard    3.57% (1 in 28)');
    expect(await routes('--nodes', '8', '--shard-size', '2')).toBe(output);
    const { radii } = await json('--nodes', '64', '--shard-size', '8', '--noisy', '16');
    expect(radii[0]).toMatchObject({
      shards: '4426165368',
      fullyCovered: expect.closeTo(0.35935114681123076, 14),
    });
  });

  it('is sampled with zones and pins', async () => {
    const nodes = eight.nodes.map((id, index) => ({ id, zone: `z${index % 2}` }));
    const { radii, dedicatedPools } = await json(file({ nodes, shardSize: 2, pools }));
    // One node of four in each zone makes 16 shards, and two of four in the pool make 6.
    expect(radii).toMatchObject([
      { method: 'sampled', fullyCovered: expect.closeTo(1 / 16, 2), anyOverlap: expect.closeTo(7 / 16, 2) },
      { pool: 'reports', fullyCovered: expect.closeTo(1 / 6, 2), anyOverlap: expect.closeTo(5 / 6, 2) },
    ]);
    expect(dedicatedPools).toEqual([{ pool: 'big', nodes: 2, tenants: 1 }]);
  });

  it('shows the load on a node that is alone in its zone', async () => {
    const nodes = eight.nodes.map((id, index) => ({ id, zone: index ? 'large' : 'small' }));
    expect(await routes(file({ nodes, shardSize: 2 }))).toContain(
      'The busiest node, n0, has 4.00 times the mean load.',
    );
  });
});

describe('--compare', () => {
  const nine = { nodes: named('n', 9), shardSize: 2 };

  it('samples what a new node would move', async () => {
    const result = await json(file(eight), '--compare', file(nine));
    expect(result).toMatchObject({
      addedNodes: ['n8'],
      removedNodes: [],
      movedEntirely: 0,
      mostMembersChanged: 1,
    });
    expect(result.moved / result.tenants).toBeCloseTo(2 / 9, 1.7);
  });

  it('names the given tenants that would move', async () => {
    const router = new ShardRouter({ ...nine, seed });
    const tenants = named('t', 40);
    const { moves } = await json(file(nine), '--compare', file(eight), '--tenants', file(tenants));
    const onLastNode = tenants.filter((tenant) => router.shardFor(tenant).includes('n8'));
    expect(onLastNode).not.toEqual([]);
    expect(moves).toMatchObject(onLastNode.map((tenant) => ({ tenant, leaves: ['n8'] })));
  });

  it('names a tenant that becomes pinned', async () => {
    const output = await routes(file(eight), '--compare', file({ ...eight, pools }));
    expect(output).toMatch(/^acme: leaves n\d, n\d; joins big\d, big\d$/m);
  });
});

describe('bad input', () => {
  const nginx = (layout: object, ...more: string[]) => [file(layout), '--nginx', '--tenant', 't', ...more];
  const addressed = { nodes: ['a:1'], shardSize: 1, pools: { rest: { nodes: ['b:1'] } } };
  const toRest = ['--default-pool', 'rest'];

  it.each([
    [[file(eight), '--tenat', 'a'], /--tenat.*\n.*Did you mean --tenant/],
    [[file(eight), '--seed', 'x'], 'Set BULKHEAD_SEED'],
    [['--json'], 'Give one layout file'],
    [['--nodes', '8'], 'both --nodes and --shard-size'],
    [[file(eight), '--noisy', '0'], 'Give a whole number from 1 to 1000'],
    [[file(eight), '--tenant', 'a', '--noisy', '2'], '--noisy has no effect'],
    [[join(folder, 'missing.yaml')], 'missing.yaml: ENOENT'],
    [[file('nodes: [a]\n---\nnodes: [b]', 'yaml')], 'Line 2: A second document begins'],
    [[file('', 'yaml')], 'A layout must be an object'],
    [[file('nodes: [a]\nnodes: [b]', 'yaml')], 'Line 2: Map keys must be unique'],
    [[file({ nodes: ['a'], shardsize: 1 })], 'shardsize is not an option. Did you mean shardSize?'],
    [[file({ ...eight, seed })], 'Take it out of the layout'],
    [[file(eight), '--tenants', file(XLSX, 'xlsx')], 'save it as CSV'],
    [[file(eight), '--tenants', file('Our list\n\ntenant\nacme', 'csv')], 'Delete what is above it'],
    [[file(eight), '--tenants', file(Buffer.from('Zoë', 'latin1'), 'txt')], 'not UTF-8'],
    [[file({ nodes: [{ id: 'a', zone: null }], shardSize: 1 })], 'nodes.0.zone must be'],
    [[file(`// ours\n${JSON.stringify(eight)}`)], 'a comment starts with #'],
    [[file(eight), '--tenants', file('acme,gold', 'csv')], 'Row 1 has 2 columns'],
    [[file(eight), '--tenants', file('\n', 'txt')], 'It lists no tenants'],
    [[file(eight), '--seed-file', file('one\ntwo', 'txt')], 'It must hold only the seed'],
    [[file({ ...eight, pools }), '--tenant', 'a', '--traffic-class', 'report'], 'Did you mean reports?'],
    [nginx(addressed), '--nginx needs a pool'],
    [nginx(addressed, '--default-pool', 'rst'), 'Did you mean rest?'],
    [nginx({ ...eight, pools }, '--default-pool', 'big'), 'is dedicated'],
    [nginx({ ...addressed, nodes: ['a:1; }'] }, ...toRest), 'needs an address in the form host:port'],
    [nginx(addressed, ...toRest, '--tenant-variable', 'a" $b {'), 'must name an nginx variable'],
    [
      nginx(
        { ...addressed, nodes: named('a:10', 64), shardSize: 4 },
        ...toRest,
        '--tenants',
        file(named('t', 50_000)),
      ),
      /over 10,000 different shards.*gateway/,
    ],
    [nginx(addressed, ...toRest, '--tenant', 'x'.repeat(769)), 'too long for nginx'],
    [
      nginx(
        { ...addressed, pools: { ...addressed.pools, p: { nodes: ['c:1'], trafficClasses: ['a{'] } } },
        ...toRest,
      ),
      'cannot name an nginx variable',
    ],
  ])('is refused, case %#', async (args, message) => {
    await expect(routes(...args)).rejects.toThrow(message);
  });

  it('ends the real command with one line and status 1 when the seed is missing', () => {
    const args = ['dist/esm/cli/main.js', 'routes', file(eight), '--tenant', 'acme'];
    expect(spawnSync(process.execPath, args, { env: {}, encoding: 'utf8' })).toMatchObject({
      status: 1,
      stdout: '',
      stderr:
        "nestjs-bulkhead: Placing tenants needs the router's seed. Set BULKHEAD_SEED, or use --seed-file.\n",
    });
  });
});
