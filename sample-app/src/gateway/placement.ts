import {
  CellRouter,
  CellRoutingError,
  FileCellStore,
  ShardRouter,
  type Cell,
  type ShardRouterOptions,
} from 'nestjs-bulkhead/routing';

type Layout = Omit<ShardRouterOptions, 'seed'>;

/** One layout of nodes, or cells that each have their own. */
export type PlacementOptions = { seed: string } & (
  { layout: Layout } | { cells: (Cell & { layout: Layout })[]; cellFile: string }
);

export interface Placement {
  routers: ShardRouter[];
  /** The router of the tenant's cell. */
  routerFor(tenant: string): Promise<ShardRouter>;
}

export async function createPlacement(options: PlacementOptions): Promise<Placement> {
  const { seed } = options;
  if (!('cells' in options)) {
    const router = new ShardRouter({ ...options.layout, seed });
    return { routers: [router], routerFor: async () => router };
  }

  const store = new FileCellStore({ path: options.cellFile });
  await store.load();
  const cells = new CellRouter({ cells: options.cells.map(({ id, capacity }) => ({ id, capacity })), store });
  const routers = new Map(options.cells.map(({ id, layout }) => [id, new ShardRouter({ ...layout, seed })]));
  return {
    routers: [...routers.values()],
    async routerFor(tenant) {
      const cell = await cells.cellFor(tenant);
      // The nodes may have no PlacementGuard, so the gateway keeps a moving tenant's writes from them.
      if (await cells.serves(cell, tenant)) return routers.get(cell)!;
      throw new CellRoutingError('tenant-moving', 'This tenant has just left its cell. Try again.');
    },
  };
}
