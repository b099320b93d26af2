import type { Settings } from '../config/settings.js';
import type { Linked } from '../util/list.js';
import { RoundRobin, WeightedTurns, type Competitor, type Rotation } from './rotation.js';
import { SlotTime } from './slot-time.js';

type RotationClass = new <Flow extends Linked<Flow> & Competitor>() => Rotation<Flow>;

/** Undefined for a tenant that is given no share. */
type TenantShares = (partition: string | undefined) => number | undefined;

/** `fairness` and `share`: how one compartment divides itself among its tenants and children. */
export class Shares {
  /** Its own, against its siblings. */
  own = 1;
  /** It or an ancestor has `fairness: 'time'`. */
  countsTime = false;
  private isByTime = false;
  private parent: Shares | undefined;
  private readonly childrenWithShare = new Set<Shares>();
  /** Of each compartment on the way up that gives tenants shares. */
  private ofTenants: TenantShares[] = [];

  constructor(private readonly onChange: () => void) {}

  get rotationClass(): RotationClass {
    if (this.isByTime) return SlotTime;
    return this.ofTenants.length + this.childrenWithShare.size > 0 ? WeightedTurns : RoundRobin;
  }

  configure(
    { share, fairness }: Settings,
    tenants: TenantShares | undefined,
    parent: Shares | undefined,
  ): void {
    const before = this.parent;
    const hadShare = before?.childrenWithShare.delete(this);
    this.own = share;
    this.parent = parent;
    this.isByTime = fairness === undefined ? parent?.isByTime === true : fairness === 'time';
    this.countsTime = this.isByTime || parent?.countsTime === true;
    this.ofTenants = [...(tenants ? [tenants] : []), ...(parent?.ofTenants ?? [])];
    if (share !== 1) parent?.childrenWithShare.add(this);
    if (hadShare) before!.onChange();
    if (share !== 1) parent?.onChange();
    this.onChange();
  }

  /** From the nearest compartment on the way up that gives the tenant one. */
  of(partition: string | undefined): number {
    for (const shareOf of this.ofTenants) {
      const share = shareOf(partition);
      if (share !== undefined) return share;
    }
    return 1;
  }
}
