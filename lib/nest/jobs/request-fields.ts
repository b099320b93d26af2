import { currentContext, FieldGroup } from '../../core/extension.js';
import type { Cancellation } from '../../core/util/cancellation.js';

/** GraphQL's `info`. Its `variableValues` is a new object for each execution, and the same for all its fields. */
interface ResolveInfo {
  variableValues?: object;
  operation?: { operation: string };
}

/** Aborts only while a resolver runs. Work that a resolver left behind must outlive the connection. */
class WhileResolving implements Cancellation {
  resolvers = 0;

  constructor(private readonly client: Cancellation | undefined) {}

  get aborted(): boolean {
    return this.resolvers > 0 && this.client?.aborted === true;
  }

  get reason(): unknown {
    return this.client?.reason;
  }

  onAbort(listener: () => void): () => void {
    return this.client?.onAbort(() => this.resolvers > 0 && listener()) ?? (() => {});
  }
}

/** The calls of one execution of a GraphQL operation. */
export class RequestFields extends FieldGroup {
  constructor(
    override readonly cancellation: WhileResolving,
    readonly operation: string | undefined,
  ) {
    super(cancellation);
  }

  /** A resolver starts. Returns what to call at its end. */
  enter(): () => void {
    this.cancellation.resolvers++;
    return () => this.cancellation.resolvers--;
  }
}

/** Whether the present code runs for a GraphQL subscription. */
export function isSubscribing(): boolean {
  const group = currentContext()?.group;
  return group instanceof RequestFields && group.operation === 'subscription';
}

const groups = new WeakMap<object, RequestFields>();

export function fieldsOf(
  info: ResolveInfo | undefined,
  client: Cancellation | undefined,
): RequestFields | undefined {
  const execution = info?.variableValues;
  if (typeof execution !== 'object' || execution === null) return undefined;
  if (!groups.has(execution)) {
    // A mutation that has begun must not be cut in half because its client left.
    const operation = info!.operation?.operation;
    groups.set(
      execution,
      new RequestFields(new WhileResolving(operation === 'query' ? client : undefined), operation),
    );
  }
  return groups.get(execution);
}
