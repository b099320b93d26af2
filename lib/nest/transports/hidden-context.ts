import type { ExecutionContext, Type } from '@nestjs/common';
import {
  CUSTOM_ROUTE_ARGS_METADATA,
  PARAMTYPES_METADATA,
  ROUTE_ARGS_METADATA,
} from '@nestjs/common/constants.js';
import { ExecutionContextHost } from '@nestjs/core/helpers/execution-context-host.js';
import { PipesConsumer } from '@nestjs/core/pipes/pipes-consumer.js';
import { ownParameters, type Parameter } from './parameters.js';
import type { DefaultArgument, CallerParameter, Transport } from './transport.js';

const HIDDEN = Symbol('nestjs-bulkhead.context');

/** The hidden argument. It also carries Nest's default arguments, which any parameter decorator switches off. */
class Delivery {
  constructor(
    readonly transport: Transport,
    readonly context: ExecutionContext,
    readonly defaults: DefaultArgument[] | undefined,
    readonly declaredTypes: unknown[],
  ) {}
}

/** The hidden parameter is a custom one, the only kind that means the same on every transport. */
export function exposeContext(
  declaring: Type,
  key: string,
  declaredParameters: number,
  transports: readonly Transport[],
): CallerParameter {
  keepFromPipes();
  const parameters = ownParameters(declaring, key);
  const decorated = Math.max(0, ...parameters.map(([, parameter]) => parameter.index + 1));
  const index = Math.max(declaredParameters, decorated);
  const declaredTypes: unknown[] = Reflect.getMetadata(PARAMTYPES_METADATA, declaring.prototype, key) ?? [];
  return {
    applyTo(type) {
      const factory = (_data: unknown, given: ExecutionContext): Delivery | undefined => {
        const transport = transports.find(({ contextType }) => contextType === given.getType());
        if (transport === undefined) return undefined;
        // Nest's own context may lack the class and the handler here.
        const context = new ExecutionContextHost(given.getArgs(), type, type.prototype[key]);
        context.setType(transport.contextType);
        const defaults = decorated === 0 ? transport.defaultArguments(given.getArgs()) : undefined;
        return new Delivery(transport, context, defaults, declaredTypes);
      };
      const hidden: Parameter = { index, pipes: [], data: HIDDEN, factory, hiddenByBulkhead: true };
      const slot = `bulkhead${CUSTOM_ROUTE_ARGS_METADATA}:${index}`;
      Reflect.defineMetadata(
        ROUTE_ARGS_METADATA,
        Object.fromEntries([...parameters, [slot, hidden]]),
        type,
        key,
      );
    },
    takeCaller(args, events) {
      const delivery = args[index];
      if (!(delivery instanceof Delivery)) return undefined;
      args.length = decorated;
      for (const { value } of delivery.defaults ?? []) args.push(value);
      return delivery.transport.callerOf(delivery.context, key, events);
    },
  };
}

let isKeptFromPipes = false;

/**
 * Nest puts every custom parameter through the user's pipes, with no way to opt out, and most pipes would throw on
 * ours. So the pipes get the default arguments in its place. Other parameters pass as before.
 */
function keepFromPipes(): void {
  if (isKeptFromPipes) return;
  isKeptFromPipes = true;
  const consumer = PipesConsumer.prototype;
  const apply: PipesConsumer['apply'] = Reflect.get(consumer, 'apply');
  consumer.apply = function (value, metadata, pipes) {
    if ((metadata.data as unknown) !== HIDDEN) return apply.call(this, value, metadata, pipes);
    const delivery = value as Delivery | undefined;
    const piped = (delivery?.defaults ?? []).map(async (argument, index) => {
      if (argument.kind === undefined) return;
      const described = { type: argument.kind, metatype: delivery!.declaredTypes[index] };
      argument.value = await apply.call(this, argument.value, described as never, pipes);
    });
    return Promise.all(piped).then(() => value);
  };
}
