import type { ExecutionContext, Type } from '@nestjs/common';
import {
  CUSTOM_ROUTE_ARGS_METADATA,
  PARAMTYPES_METADATA,
  ROUTE_ARGS_METADATA,
} from '../internals/metadata.js';
import {
  FAIL_UNLESS_PATCHED,
  HIDDEN,
  patchPipes,
  type HiddenArgument,
  type Pipe,
} from '../internals/pipes-patch.js';
import { HandlerContext } from '../handler-context.js';
import { ownParameters, type Parameter } from './parameters.js';
import type { DefaultArgument, CallerParameter, Transport } from './transport.js';

/** The hidden argument. It also carries Nest's default arguments, which any parameter decorator switches off. */
class CallerArgument implements HiddenArgument {
  constructor(
    readonly transport: Transport,
    readonly context: ExecutionContext,
    readonly defaults: DefaultArgument[] | undefined,
    readonly declaredTypes: unknown[],
  ) {}

  pipeArguments(pipe: Pipe): Promise<unknown> {
    const piped = (this.defaults ?? []).map(async (argument, index) => {
      if (argument.kind === undefined) return;
      argument.value = await pipe(argument.value, {
        type: argument.kind,
        metatype: this.declaredTypes[index],
      });
    });
    return Promise.all(piped);
  }
}

/** The hidden parameter is a custom one, the only kind that means the same on every transport. */
export function exposeContext(
  declaring: Type,
  key: string,
  declaredParameters: number,
  transports: readonly Transport[],
): CallerParameter {
  patchPipes();
  const parameters = ownParameters(declaring, key);
  const decorated = Math.max(0, ...parameters.map(([, parameter]) => parameter.index + 1));
  const index = Math.max(declaredParameters, decorated);
  const declaredTypes: unknown[] = Reflect.getMetadata(PARAMTYPES_METADATA, declaring.prototype, key) ?? [];
  return {
    applyTo(type) {
      const factory = (_data: unknown, given: ExecutionContext): CallerArgument | undefined => {
        const transport = transports.find(({ contextType }) => contextType === given.getType());
        if (transport === undefined) return undefined;
        // Nest's own context may lack the class and the handler here.
        const context = new HandlerContext(transport.contextType, given.getArgs(), type, type.prototype[key]);
        const defaults = decorated === 0 ? transport.defaultArguments(given.getArgs()) : undefined;
        return new CallerArgument(transport, context, defaults, declaredTypes);
      };
      // Nest itself pipes the arguments of a handler that has parameter decorators.
      const pipes = decorated === 0 ? [FAIL_UNLESS_PATCHED] : [];
      const hidden: Parameter = { index, pipes, data: HIDDEN, factory, hiddenByBulkhead: true };
      const slot = `bulkhead${CUSTOM_ROUTE_ARGS_METADATA}:${index}`;
      Reflect.defineMetadata(
        ROUTE_ARGS_METADATA,
        Object.fromEntries([...parameters, [slot, hidden]]),
        type,
        key,
      );
    },
    takeCaller(args) {
      const hidden = args[index];
      if (!(hidden instanceof CallerArgument)) return undefined;
      args.length = decorated;
      for (const { value } of hidden.defaults ?? []) args.push(value);
      return hidden.transport.callerOf(hidden.context, key);
    },
  };
}
