/**
 * Format 1 of the fleet. Processes of different releases share these keys, so a change needs a new version.
 * All names begin with `<prefix>:fleet:v1:{all}`, whose hash tag keeps the keys on one node of a Redis Cluster.
 *
 * - `:state`      a hash of the `text`, which `core/fleet/fleet-state.ts` describes, and its digest as `revision`
 * - `:processes`  a sorted set of the ids of processes, by when each last read
 *
 * Channels go on with `:<db>:<keyPrefix>`, from the client's options.
 *
 * - `:news`       a channel of `changed`, and of `ask <id> <question>`
 * - `:to:<id>`    a channel of `report <question> <report>`, for the process that asked; see `core/fleet/report-format.ts`
 *
 * Every script gets the state and the processes as its KEYS.
 */
export const FLEET_KEYS = 'fleet:v1:{all}';

export const FLEET_COMMANDS =
  'channels, and EVAL, EVALSHA, TIME, HGET, HSET, ZADD, ZREM, ZRANGEBYSCORE, ZREMRANGEBYSCORE, PEXPIRE, PUBLISH and SUBSCRIBE';

/** A process that has not read for this long is no longer waited for. */
const ALIVE_MS = 5000;

const NOW = `
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)`;

/**
 * ARGV: the known revision, the reader's id or nothing. A Redis that is out of memory can still be read,
 * but a primary that has become a replica must be left.
 */
export const READ = `${NOW}
if ARGV[2] ~= '' then
  local added = redis.pcall('ZADD', KEYS[2], now, ARGV[2])
  if type(added) == 'table' and string.find(added.err, 'READONLY') then return added end
  redis.pcall('ZREMRANGEBYSCORE', KEYS[2], '-inf', now - ${ALIVE_MS})
  redis.pcall('PEXPIRE', KEYS[2], ${ALIVE_MS})
end
local revision = redis.call('HGET', KEYS[1], 'revision') or ''
local text = revision ~= ARGV[1] and redis.call('HGET', KEYS[1], 'text') or ''
return { time[1], time[2], revision, text }`;

/**
 * ARGV: the expected revision, the new one, the text, a deadline, the channel. ioredis may send it again after a
 * reconnect, long after its caller was told that it failed.
 */
export const WRITE = `${NOW}
local revision = redis.call('HGET', KEYS[1], 'revision') or ''
if revision == ARGV[2] then return 1 end
if revision ~= ARGV[1] or now > tonumber(ARGV[4]) then return 0 end
redis.call('HSET', KEYS[1], 'revision', ARGV[2], 'text', ARGV[3])
redis.pcall('PUBLISH', ARGV[5], 'changed')
return 1`;

/** ARGV: the channel, the message. Gives the ids of the live processes. */
export const ASK = `${NOW}
redis.call('PUBLISH', ARGV[1], ARGV[2])
return redis.call('ZRANGEBYSCORE', KEYS[2], now - ${ALIVE_MS}, '+inf')`;

/** ARGV: the id. */
export const LEAVE = `redis.call('ZREM', KEYS[2], ARGV[1])`;
