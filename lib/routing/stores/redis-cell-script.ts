/** The length of the random token that each change appends to the history. */
export const TOKEN_LENGTH = 8;

export const LOST_ASSIGNMENTS =
  'Redis has lost cell assignments, as after a restart without its data, a failover or an eviction. ' +
  'See "Recovering a store" in docs/routing/cells.md.';

/**
 * Every call to the store. It does nothing unless the history still holds the last token that the caller saw, and
 * replies with the history's length, its latest tokens, and the result. An empty string is no assignment, or no cell.
 */
export const CELL_SCRIPT = `
local assignments, counts, draining, history = unpack(KEYS)
local seenLength, seenToken, token = tonumber(ARGV[1]), ARGV[2], ARGV[3]
if seenLength > 0 and redis.call('GETRANGE', history, seenLength - #token, seenLength - 1) ~= seenToken then
  return { 0, '' }
end
-- An eviction takes one key at a time, so the history may outlive the assignments.
if redis.call('EXISTS', assignments) == 0 then
  for _, count in ipairs(redis.call('HVALS', counts)) do
    if tonumber(count) > 0 then return redis.error_reply('ERR ${LOST_ASSIGNMENTS}') end
  end
end

local operations = {}
function operations.get(tenant)
  return redis.call('HGET', assignments, tenant) or ''
end
function operations.usage()
  return { redis.call('HGETALL', counts), redis.call('SMEMBERS', draining) }
end
function operations.scan(cursor)
  return redis.call('HSCAN', assignments, cursor, 'COUNT', 1000)
end
function operations.setDraining(cell, closed)
  redis.call('APPEND', history, token)
  return redis.call(closed == 'true' and 'SADD' or 'SREM', draining, cell)
end
function operations.replace(tenant, from, to, taken, capacity, ...)
  local current = operations.get(tenant)
  if current ~= from then return current end
  if taken ~= '' then
    local count = tonumber(redis.call('HGET', counts, taken) or 0)
    if count >= tonumber(capacity) or redis.call('SISMEMBER', draining, taken) == 1 then return current end
  end
  redis.call('APPEND', history, token)
  if taken ~= '' then redis.call('HINCRBY', counts, taken, 1) end
  for _, freed in ipairs({ ... }) do redis.call('HINCRBY', counts, freed, -1) end
  if to == '' then redis.call('HDEL', assignments, tenant) else redis.call('HSET', assignments, tenant, to) end
  return to
end
local result = operations[ARGV[4]](unpack(ARGV, 5))

-- Assignments that were written without a history get one now, if this client may write.
if redis.call('EXISTS', history) == 0 and redis.call('EXISTS', assignments) == 1 then
  redis.pcall('APPEND', history, token)
end
local length = redis.call('STRLEN', history)
local first = math.max(seenLength - #token, length - 1000 * #token, 0)
return { length, redis.call('GETRANGE', history, first, -1), result }`;
