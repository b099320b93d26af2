import type { Redis } from 'ioredis';

/** A second connection with the client's options. It connects on first use, once, and never keeps the process alive. */
export function openSideConnection(client: Redis): Redis {
  const connection = client.duplicate({
    lazyConnect: true,
    enableOfflineQueue: true,
    enableAutoPipelining: false,
    retryStrategy: () => null,
    sentinelRetryStrategy: () => null,
    failoverDetector: false,
    disconnectTimeout: 0,
  });
  return connection.on('error', () => {}).on('connect', () => connection.stream.unref());
}
