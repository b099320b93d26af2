import type { EnclosingCall, NestedCall } from '../core/extension.js';
import type { Checkout, Driver } from './driver.js';
import { checkOutExtra } from './extra-connection.js';

/** One `use` by an event, a job or a GraphQL field. */
export class Loan {
  state: 'waiting' | 'lent' | 'extra' = 'waiting';
  /** Uses nested in it that have not ended. */
  inner = 0;
  /** Gives it a connection past the pool's size, in place of the one that it waits for. */
  takeExtra: (() => void) | undefined;

  constructor(
    readonly isNested: boolean,
    /** It was started over its limit, to undo a cycle. */
    readonly isForced: boolean,
  ) {}
}

const loansByPool = new WeakMap<object, Loans>();

export function loansOf(driver: Driver<unknown>): Loans {
  if (!loansByPool.has(driver.identity)) loansByPool.set(driver.identity, new Loans(driver.size));
  return loansByPool.get(driver.identity)!;
}

/** The uses of one pool that wait with no deadline. It finds when those that have its connections all wait for more. */
export class Loans {
  /** By the slot that they share, the end of the last use in line for it. */
  readonly turns = new WeakMap<EnclosingCall, Promise<unknown>>();
  private readonly byPermit = new Map<EnclosingCall, Loan>();

  constructor(private readonly size: number) {}

  /** The innermost use that the call is made in. */
  around({ holders }: NestedCall): Loan | undefined {
    return holders.map((permit) => this.byPermit.get(permit)).findLast((loan) => loan !== undefined);
  }

  /** No connection will come back until a nested use has had one. */
  get isStuck(): boolean {
    return this.count(({ state, inner }) => state === 'lent' && inner > 0) >= this.size;
  }

  checkOut<Connection>(
    driver: Driver<Connection>,
    permit: EnclosingCall,
    loan: Loan,
  ): Promise<Checkout<Connection>> {
    this.byPermit.set(permit, loan);
    return new Promise((resolve, reject) => {
      loan.takeExtra = () => {
        loan.state = 'extra';
        const message = `Events hold every connection of the pool of '${permit.node.name}' while they wait for another, so one more is opened for a moment. Pass the connection along in place of a nested use.`;
        permit.node.context.log.write('warn', message);
        checkOutExtra(driver).then(resolve, reject);
      };
      this.check();
      if (loan.state === 'extra') return;
      driver.checkOut().then(
        (checkout) => {
          if (loan.state === 'extra') return void checkout.release()?.catch(() => {});
          loan.state = 'lent';
          resolve(checkout);
          this.check();
        },
        (error: unknown) => loan.state === 'extra' || reject(error),
      );
    });
  }

  end(permit: EnclosingCall): void {
    this.byPermit.delete(permit);
    this.check();
  }

  /** Call it after each change, or a cycle is never undone. */
  check(): void {
    if (this.count(({ state }) => state === 'lent') < this.size) return;
    if (this.count(({ state, inner }) => state === 'extra' && inner === 0) > 0) return;
    const { isStuck } = this;
    const waiting = [...this.byPermit.values()].filter(({ state }) => state === 'waiting');
    // The newest, so that a use nested in an extra one goes on before another begins.
    waiting.findLast(({ isNested, isForced }) => isForced || (isNested && isStuck))?.takeExtra?.();
  }

  private count(matches: (loan: Loan) => boolean): number {
    let count = 0;
    for (const loan of this.byPermit.values()) if (matches(loan)) count++;
    return count;
  }
}
