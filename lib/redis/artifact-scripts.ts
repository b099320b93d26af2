/**
 * Format 1 of the artifacts. Processes of different releases share these keys, so a change needs a new version.
 * All keys begin with `<prefix>:artifacts:v1:{all}`, whose hash tag keeps them on one node of a Redis Cluster.
 *
 * - `:text:<owner>:<id>`  a hash of the UTF-8 pieces `0`, `1`, …, and of their `count` once all are there
 * - `:expiry`             a sorted set of every `<owner>:<id>:<bytes>`, by when it expires
 * - `:owner:<owner>`      the same for one scope, by when it was saved
 * - `:owners`             a sorted set of the scopes, by their bytes
 * - `:bytes`              the bytes of all artifacts
 *
 * `<owner>` is a digest of the scope. Each script may run twice, as ioredis sends a command again after a reconnect.
 */
export const ARTIFACT_KEYS = 'artifacts:v1:{all}';

/** The pieces of a writer that died are gone this long after its last one. */
const PARTIAL_MS = 60_000;

/** KEYS: the text. ARGV: the piece's number, the piece. */
export const WRITE_PIECE = `
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
redis.call('PEXPIRE', KEYS[1], ${PARTIAL_MS})`;

/** KEYS: the text. ARGV: a piece's number, or `count`. */
export const READ_FIELD = `return redis.call('HGET', KEYS[1], ARGV[1])`;

/** KEYS: the start of all keys. ARGV: owner, id, bytes, count, maxAge in ms, maxTotalBytes. */
export const COMMIT = `
local base, owner, id, bytes, count = KEYS[1], ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local expiry, owners, total = base .. ':expiry', base .. ':owners', base .. ':bytes'
local text, entry = base .. ':text:' .. owner .. ':' .. id, owner .. ':' .. id .. ':' .. bytes
if redis.call('HEXISTS', text, 'count') == 1 then return 1 end
if redis.call('HLEN', text) ~= tonumber(count) then return 0 end

local function remove(old)
  local its_owner, its_id, its_bytes = string.match(old, '^(%x+):(%d+):(%d+)$')
  local list = base .. ':owner:' .. its_owner
  redis.call('UNLINK', base .. ':text:' .. its_owner .. ':' .. its_id)
  redis.call('ZREM', list, old)
  if redis.call('ZREM', expiry, old) == 1 then
    redis.call('DECRBY', total, its_bytes)
    redis.call('ZINCRBY', owners, '-' .. its_bytes, its_owner)
  end
  if redis.call('EXISTS', list) == 0 then redis.call('ZREM', owners, its_owner) end
end

-- The oldest artifact of the largest scope that has one beside the new one.
local function next_to_evict()
  for _, largest in ipairs(redis.call('ZREVRANGE', owners, 0, 1)) do
    for _, old in ipairs(redis.call('ZRANGE', base .. ':owner:' .. largest, 0, 1)) do
      if old ~= entry then return old end
    end
  end
end

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local function whole(number) return string.format('%.0f', number) end
for _, old in ipairs(redis.call('ZRANGEBYSCORE', expiry, '-inf', whole(now))) do remove(old) end

local list, expires_at = base .. ':owner:' .. owner, whole(now + ARGV[5])
redis.call('HSET', text, 'count', count)
redis.call('PEXPIREAT', text, expires_at)
redis.call('ZADD', expiry, expires_at, entry)
redis.call('ZADD', list, whole(time[1] * 1000000 + time[2]), entry)
redis.call('ZINCRBY', owners, bytes, owner)
redis.call('INCRBY', total, bytes)
while tonumber(redis.call('GET', total)) > tonumber(ARGV[6]) do
  local old = next_to_evict()
  if not old then break end
  remove(old)
end

local last = whole(redis.call('ZREVRANGE', expiry, 0, 0, 'WITHSCORES')[2])
for _, key in ipairs({ expiry, owners, total, list }) do redis.call('PEXPIREAT', key, last) end
return 1`;
