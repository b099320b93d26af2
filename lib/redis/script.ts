import { QUOTA_FUNCTIONS } from './quota-script.js';

/**
 * Runs one process's steps for one compartment, in order.
 *
 * KEYS: those that the steps name.
 * ARGV: lease ms, a queue entry's ms, the process's channel, then the steps and the quotas, each as JSON:
 *   [kind, cost, key of the quota, key of the tenant's quota, id, weight, keys of the slots, their limits][]
 *   [key, tokens, per, whether these numbers are current][]
 * A key is given by its number, or 0 for none. A step that has no slots and needs no id ends before the id.
 * Returns two numbers for each step (see `StepKind`), and then the tokens left of each quota.
 *
 * Each limit on slots is one hash, so that eviction can never leave half of it:
 *
 *   lease:<id>  "<weight>:<expiry>"
 *   used        the sum of the weights
 *   sweep       no lease expires before this time
 *   keep        when the key itself expires
 *   line        the queue, as JSON: one entry for each waiting process, oldest first
 *
 * Times are milliseconds on Redis's clock. It may run twice, since ioredis resends after a reconnect.
 */
export const STEPS_SCRIPT = `
local CLAIM_MS = 1000
local leaseMs, entryTtlMs, channel = tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local expiry = now + leaseMs
local expiryText = string.format('%d', expiry)

local function sweep(pool)
  local fields = redis.call('HGETALL', pool.key)
  pool.used, pool.sweep = 0, expiry
  for i = 1, #fields, 2 do
    if string.sub(fields[i], 1, 6) == 'lease:' then
      local weight, ends = string.match(fields[i + 1], '(.+):(.+)')
      if tonumber(ends) <= now then
        redis.call('HDEL', pool.key, fields[i])
      else
        pool.used, pool.sweep = pool.used + weight, math.min(pool.sweep, ends)
      end
    end
  end
  -- Thousands of leases that expire a millisecond apart must not each cost a pass over all of them.
  pool.sweep = math.max(pool.sweep, now + math.floor(#fields / 200))
end

local function open(key)
  local saved = redis.call('HMGET', key, 'used', 'sweep', 'keep', 'line')
  local used, sweepAt, keep, line = tonumber(saved[1]), tonumber(saved[2]), tonumber(saved[3]), saved[4]
  local pool = {
    key = key, used = used or 0, sweep = sweepAt or expiry, keep = keep or 0, line = {},
    saved = { used = used, sweep = sweepAt, keep = keep, line = line }
  }
  if pool.sweep <= now then sweep(pool) end
  if line and line ~= '' then
    for _, entry in ipairs(cjson.decode(line)) do
      if entry.expiry > now then table.insert(pool.line, entry) end
    end
  end
  return pool
end

-- Wakes only the processes whose slots are free, each once. One that does not claim them in time loses its entry.
local function wakeWaiters(pool)
  local promised = pool.used
  for _, entry in ipairs(pool.line) do
    promised = promised + entry.weight
    if promised <= entry.limit and not entry.called then
      entry.called, entry.expiry = true, math.min(entry.expiry, now + CLAIM_MS)
      -- An ACL may forbid channels. The process then finds the free slots at its next poll.
      redis.pcall('PUBLISH', entry.channel, entry.ticket)
    end
  end
end

local function save(pool)
  if pool.used == 0 and #pool.line == 0 then return redis.call('DEL', pool.key) end
  wakeWaiters(pool)
  local saved, line = pool.saved, #pool.line > 0 and cjson.encode(pool.line) or ''
  -- The key's expiry has a second to spare, so that most scripts need not change it. No entry outlasts a lease.
  local keep = pool.keep < expiry and expiry + 1000 or pool.keep
  if pool.used == saved.used and pool.sweep == saved.sweep and keep == saved.keep and line == saved.line then return end
  redis.call('HSET', pool.key, 'used', pool.used, 'sweep', pool.sweep, 'keep', keep, 'line', line)
  if keep ~= saved.keep then redis.call('PEXPIREAT', pool.key, keep) end
end

-- Adds or prolongs a lease. True if it is new.
local function hold(pool, id, weight)
  local isNew = redis.call('HSET', pool.key, 'lease:' .. id, string.format('%d:', weight) .. expiryText) == 1
  if expiry < pool.sweep then pool.sweep = expiry end
  if isNew then pool.used = pool.used + weight end
  return isNew
end

-- The index of this process's entry, or the one that it would get, and the slots promised to those before it.
local function find(pool)
  local ahead = 0
  for index, entry in ipairs(pool.line) do
    if entry.channel == channel then return index, ahead end
    ahead = ahead + entry.weight
  end
  return #pool.line + 1, ahead
end

local function dequeue(pool)
  local index = find(pool)
  if pool.line[index] then table.remove(pool.line, index) end
end

local function enqueue(pool, id, weight, limit, called)
  pool.line[find(pool)] =
    { channel = channel, ticket = id, weight = weight, limit = limit, expiry = now + entryTtlMs, called = called }
end

local function isHeld(pool, id)
  return redis.call('HEXISTS', pool.key, 'lease:' .. id) == 1
end

local function refuses(pool, id, weight, limit)
  local _, ahead = find(pool)
  return pool.used + ahead + weight > limit and not isHeld(pool, id)
end

local function msUntilExpiry(pool)
  local soonest = pool.sweep
  for _, entry in ipairs(pool.line) do soonest = math.min(soonest, entry.expiry) end
  return soonest - now
end

${QUOTA_FUNCTIONS}
local steps = {}

function steps.try(pools, id, weight, limits, cost, buckets, canWait)
  for i = 2, 1, -1 do
    if pools[i] and refuses(pools[i], id, weight, limits[i]) then return i, msUntilExpiry(pools[i]) end
    if buckets[i] and lacksTokens(buckets[i], cost, canWait) and not (pools[1] and isHeld(pools[1], id)) then
      claimTokens(buckets[i], cost, canWait and id)
      return 2 + i
    end
  end
  local isNew = true
  for _, pool in ipairs(pools) do
    isNew = hold(pool, id, weight)
    dequeue(pool)
  end
  if not isNew then return end
  for _, bucket in pairs(buckets) do grantTokens(bucket, cost) end
end

function steps.wait(pools, id, weight, limits, cost, buckets)
  local refuser, ms = steps.try(pools, id, weight, limits, cost, buckets, true)
  if pools[refuser] then enqueue(pools[refuser], id, weight, limits[refuser], false) end
  -- Keep the entry in the tenant's queue while waiting for the compartment, or both might never have room at once.
  local tenant = refuser == 1 and pools[2]
  if tenant and tenant.line[find(tenant)] then enqueue(tenant, id, weight, limits[2], true) end
  return refuser, ms
end

function steps.hold(pools, id, weight, limits, cost, buckets)
  for _, bucket in pairs(buckets) do grantTokens(bucket, cost) end
  local outcome = 0
  for i, pool in ipairs(pools) do
    if hold(pool, id, weight) then outcome = math.max(outcome, pool.used > limits[i] and 2 or 1) end
  end
  return outcome
end

function steps.check(pools, _, _, limits)
  for i, pool in ipairs(pools) do
    if pool.used > limits[i] then return 2 end
  end
end

function steps.release(pools, id, weight)
  for _, pool in ipairs(pools) do
    pool.used = pool.used - weight * redis.call('HDEL', pool.key, 'lease:' .. id)
  end
end

function steps.withdraw(pools)
  dequeue(pools[#pools])
end

function steps.prepay(_, id, _, _, tokens, buckets)
  for i, bucket in pairs(buckets) do
    if not canPrepay(bucket, tokens) then return 2 + i end
  end
  for _, bucket in pairs(buckets) do prepay(bucket, channel .. ':' .. id, tokens) end
end

function steps.settle(_, id, _, _, unused, buckets)
  for _, bucket in pairs(buckets) do settle(bucket, channel .. ':' .. id, unused) end
end

function steps.adjust(_, id, _, _, cost, buckets)
  for _, bucket in pairs(buckets) do
    if cost > 0 then spend(bucket, cost) else refund(bucket, -cost, tonumber(id)) end
  end
end

local openPools, openBuckets, answers, none = {}, {}, {}, {}
local quotas = cjson.decode(ARGV[5])
for _, quota in ipairs(quotas) do openBuckets[quota[1]] = openBucket(KEYS[quota[1]], quota[2], quota[3], quota[4]) end
for i, step in ipairs(cjson.decode(ARGV[4])) do
  local kind, cost, quotaKey, tenantQuotaKey, id, weight, slotKeys, limits = unpack(step)
  local pools = slotKeys and {} or none
  for level, number in ipairs(slotKeys or none) do
    openPools[number] = openPools[number] or open(KEYS[number])
    pools[level] = openPools[number]
  end
  local outcome, ms = steps[kind](pools, id, weight, limits, cost, { openBuckets[quotaKey], openBuckets[tenantQuotaKey] })
  answers[2 * i - 1], answers[2 * i] = outcome or 0, ms or 0
end
for _, pool in pairs(openPools) do save(pool) end
for _, quota in ipairs(quotas) do
  saveBucket(openBuckets[quota[1]])
  -- As text, because Redis cuts a number to an integer.
  answers[#answers + 1] = tostring(tokensLeft(openBuckets[quota[1]]))
end
return answers
`;

/** What an ACL must allow the scripts. */
export const SCRIPT_COMMANDS = 'EVAL, EVALSHA, TIME, HMGET, HGETALL, HEXISTS, HSET, HDEL, DEL and PEXPIREAT';

/**
 * Uses every command that the steps need, on the compartment's key and a scratch key. HSET is the first write,
 * because a Redis that is out of memory lets a script go on once it has written.
 */
export const PING_SCRIPT = `
redis.call('TIME')
redis.call('HMGET', KEYS[1], 'used')
redis.call('HSET', KEYS[2], 'ping', 1)
redis.call('HDEL', KEYS[2], 'ping')
redis.call('HEXISTS', KEYS[2], 'ping')
redis.call('HGETALL', KEYS[2])
redis.call('PEXPIREAT', KEYS[2], 1)
redis.call('DEL', KEYS[2])
`;

/** Gives [id, weight] for each lease of KEYS[1] whose id starts with ARGV[1]. */
export const LIST_SCRIPT = `
local fields, start, leases = redis.call('HGETALL', KEYS[1]), 'lease:' .. ARGV[1], {}
for i = 1, #fields, 2 do
  if string.sub(fields[i], 1, #start) == start then
    table.insert(leases, { string.sub(fields[i], 7), string.match(fields[i + 1], '[^:]+') })
  end
end
return leases
`;
