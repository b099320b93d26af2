import { isObservable } from 'rxjs';
import { isGraphCommand } from '../control-flow.js';
import { capResult, capStructured, isMcpResult } from '../mcp-result.js';
import { capOptions, type CapOptions } from '../options.js';
import type { OutputSchema } from '../trim-structured.js';
import { BulkheadConfigError } from '../../core/model/config-error.js';
import { parseOptions } from '../../core/config/schema.js';
import { impersonate, type Method } from '../../nest/reflection.js';
import { contextOf, injectContext } from './context-binding.js';

/** Options of `@CapToolOutput`. */
export interface CapToolOutputOptions extends CapOptions {
  /** Labels the output in events and status. Default `Class.method`. */
  tool?: string;
}

/**
 * Caps what an async method returns, and the message of what it throws. A result within the cap is returned as it
 * is, or as a copy if it holds credentials. A larger one becomes shortened text, except that an MCP tool result
 * stays one, and a tool with an `outputSchema` gets fewer rows.
 */
export function CapToolOutput(
  options: CapToolOutputOptions = {},
): <Tool extends (...args: never[]) => Promise<unknown>>(
  prototype: object,
  key: string | symbol,
  descriptor: TypedPropertyDescriptor<Tool>,
) => void {
  return (prototype, key, descriptor) => {
    const name = `${prototype.constructor.name}.${String(key)}`;
    const place = `@CapToolOutput on ${name}`;
    const method = descriptor?.value as Method | undefined;
    if (typeof method !== 'function' || typeof prototype === 'function') {
      throw new BulkheadConfigError('@CapToolOutput belongs on an async method that is not static.');
    }
    const { tool = name, ...parsed } = parseOptions(capOptions, options, `${place}: options`);
    injectContext(prototype);

    async function capped(this: unknown, ...args: unknown[]): Promise<unknown> {
      const context = contextOf(this, prototype);
      const cap = context.capFrom({ ...parsed, tool }, args, this);
      const result = await context.capper.attempt(() => method!.apply(this, args), cap);
      if (isObservable(result)) {
        throw new BulkheadConfigError(
          `${place} cannot cap an Observable. Return a Promise, as lastValueFrom does.`,
        );
      }
      if (isGraphCommand(result)) return result;
      const declared = outputSchemaOf(capped);
      const schema = declared && '~standard' in declared ? (declared as OutputSchema) : undefined;
      if (isMcpResult(result)) return capResult(result, context.capper, cap, schema);
      if (declared) return capStructured(result, context.capper, cap, schema);
      const shown = await context.capper.show(result, cap);
      const { text, truncated } = await context.capper.capShown(shown.text, cap);
      return truncated ? text : (shown.safeCopy?.() ?? result);
    }

    impersonate(capped, method);
    (descriptor as PropertyDescriptor).value = capped;
  };
}

/** The `outputSchema` that another decorator, such as `@Tool` of an MCP library, has declared for the method. */
function outputSchemaOf(method: Method): object | undefined {
  return Reflect.getOwnMetadataKeys(method)
    .map((key) => (Reflect.getOwnMetadata(key, method) as { outputSchema?: object } | null)?.outputSchema)
    .find(Boolean);
}
