export const METHOD_PATTERN = 'GET|POST|PUT|PATCH|DELETE|HEAD|OPTIONS|SEARCH|QUERY|CONNECT|TRACE';
export const METHOD = new RegExp(`^(${METHOD_PATTERN})$`, 'i');

const REQUEST = /^(?:([a-z]+) +)?(?:(?:https?|wss?):\/\/[^/?#\s]*|(?=\/))([^?#\s]*)/i;

/** The path, without its query, in a path, a URL or a request line such as `GET /orders?page=2 HTTP/1.1`. */
export function splitRequest(value: unknown): { method: string | undefined; path: string } | undefined {
  const match = typeof value === 'string' ? REQUEST.exec(value) : null;
  return match ? { method: match[1], path: match[2]! } : undefined;
}
