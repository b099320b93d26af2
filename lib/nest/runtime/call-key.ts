/**
 * The object that an interceptor and a handler's wrapper both see of one call, among a transport's arguments: a
 * response, a message's context or a field's `info`. For a WebSocket message of plain text it is the client.
 */
export function callKeyOf(args: unknown[]): object | undefined {
  return args.findLast((arg) => typeof arg === 'object' && arg !== null) as object | undefined;
}
