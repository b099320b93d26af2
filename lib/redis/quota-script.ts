/** All processes together hold at most this part of a bucket's tokens in batches. */
export const HELD_PART = 0.02;

/**
 * The part of `STEPS_SCRIPT` that keeps quotas. It uses that script's `time`, `now` and `channel`.
 * Each quota, a compartment's or a tenant's, is one hash. A missing one is a full bucket.
 *
 *   spent   the tokens that were missing from the bucket at the time `at`. Below zero, the refill that it had no room for
 *   rate    tokens a millisecond
 *   size    the tokens of a full bucket
 *   keep    when the key itself expires
 *   claims  JSON: one claim for each process that was refused lately
 *   excess  what was spent beyond `size` when that was lowered. It counts again if the quota is raised
 *   excessRate  the rate before the lowering, at which `spent` and `excess` together are refilled
 *   batches  JSON: the tokens that processes have paid ahead, and have not settled yet
 *
 * The fields `size`, `excess`, `excessRate` and `batches` may be missing.
 *
 * A batch counts as spent, and is not refilled until it is settled, or the fleet could spend it and its refill at once.
 *
 * Claims keep one process from starving another, also when calls cannot wait. A claim's `behind` is how much less its
 * process has spent than the process that spent most, up to the `want` that its refusals have shown. Each process must
 * leave in the bucket what the others are behind it. So a refusal alone sets nothing aside, and tokens that are set
 * aside are not lost.
 */
export const QUOTA_FUNCTIONS = `
local TOKEN_CLAIM_MS = 10000
-- A process is owed at most the refill of this time, and only one call's cost once it has been silent for as long.
local BURST_MS = 250
-- The batch of a process that has not settled it by then stays spent.
local BATCH_TTL_MS = 1000
local exactNow = time[1] * 1000 + time[2] / 1000

-- Lowering neither puts a bucket into debt nor makes a debt last longer. The rest is not forgotten, since processes
-- may disagree on the numbers.
local function resize(bucket, size, rate)
  local owed = bucket.spent + bucket.excess
  local highestRate = bucket.excess > 0 and math.max(bucket.rate, bucket.excessRate) or bucket.rate
  local isLower = size < bucket.size or rate < highestRate
  local debt = math.max(0, bucket.spent - bucket.size) * math.min(1, rate / bucket.rate)
  bucket.spent = isLower and math.min(owed, size + debt) or owed
  bucket.excess, bucket.excessRate = owed - bucket.spent, highestRate
  bucket.size, bucket.rate, bucket.hasChanged = size, rate, true
end

local function refill(bucket, ms)
  bucket.spent = bucket.spent - ms * bucket.rate
  if bucket.excess == 0 then return end
  local excess = math.max(0, bucket.excess - ms * math.max(0, bucket.excessRate - bucket.rate))
  local spare = math.min(excess, math.max(0, -bucket.spent))
  bucket.spent, bucket.excess = bucket.spent + spare, excess - spare
end

local function heldIn(batches)
  local held = 0
  for _, batch in pairs(batches) do held = held + batch.tokens end
  return held
end

local function keepBatchesSpent(bucket)
  if next(bucket.batches) then bucket.spent = math.max(bucket.spent, math.min(heldIn(bucket.batches), bucket.size)) end
end

local function openBatches(bucket, json)
  bucket.batches, bucket.hadBatches = cjson.decode(json), true
  keepBatchesSpent(bucket)
  for id, batch in pairs(bucket.batches) do
    if batch.expiry <= now then bucket.batches[id], bucket.hasChanged = nil, true end
  end
end

-- An adjustment or a settlement has the numbers of when it began, so they are not current.
local function openBucket(key, size, per, isCurrent)
  local saved =
    redis.call('HMGET', key, 'spent', 'at', 'rate', 'keep', 'claims', 'size', 'excess', 'excessRate', 'batches')
  local rate = size / per
  local bucket = {
    key = key, size = tonumber(saved[6]) or size, rate = tonumber(saved[3]) or rate, hadExcess = saved[7],
    spent = tonumber(saved[1]) or 0, excess = tonumber(saved[7]) or 0, excessRate = tonumber(saved[8]),
    keep = tonumber(saved[4]) or 0, claims = {}, claimsEnd = 0, batches = {}
  }
  if saved[1] then refill(bucket, math.max(0, exactNow - saved[2])) end
  if saved[9] then openBatches(bucket, saved[9]) end
  if isCurrent and (size ~= bucket.size or rate ~= bucket.rate) then resize(bucket, size, rate) end
  if not saved[5] or saved[5] == '' then return bucket end
  for _, claim in ipairs(cjson.decode(saved[5])) do
    -- A claim also ends when the bucket is full, and has had room for that call twice over.
    if claim.expiry > now and bucket.size - bucket.spent < math.max(bucket.size, 2 * claim.cost) then
      if now - claim.seen > BURST_MS then claim.want, claim.behind = claim.cost, math.min(claim.behind, claim.cost) end
      if claim.channel == channel then bucket.own = claim end
      bucket.claimsEnd = math.max(bucket.claimsEnd, claim.expiry)
      table.insert(bucket.claims, claim)
    end
  end
  return bucket
end

local function saveBucket(bucket)
  if not bucket.hasChanged then return end
  local claims = #bucket.claims > 0 and cjson.encode(bucket.claims) or ''
  local refillFrom = next(bucket.batches) and now + BATCH_TTL_MS or now
  local needed = math.max(bucket.claimsEnd, refillFrom + math.min(math.ceil(bucket.spent / bucket.rate), 1e13))
  local keep = bucket.keep <= needed and needed + 1000 or bucket.keep
  redis.call('HSET', bucket.key,
    'spent', bucket.spent, 'at', exactNow, 'rate', bucket.rate, 'size', bucket.size, 'keep', keep, 'claims', claims)
  if bucket.excess > 0 then
    redis.call('HSET', bucket.key, 'excess', bucket.excess, 'excessRate', bucket.excessRate)
  elseif bucket.hadExcess then
    redis.call('HDEL', bucket.key, 'excess', 'excessRate')
  end
  if next(bucket.batches) then
    redis.call('HSET', bucket.key, 'batches', cjson.encode(bucket.batches))
  elseif bucket.hadBatches then
    redis.call('HDEL', bucket.key, 'batches')
  end
  if keep ~= bucket.keep then redis.call('PEXPIREAT', bucket.key, keep) end
end

-- What this process may spend. Refill that found no room counts, so that a claim can delay others but never stop them.
local function tokensLeft(bucket)
  local left, behind = bucket.size - bucket.spent, bucket.own and bucket.own.behind or 0
  for _, claim in ipairs(bucket.claims) do
    if claim.behind > behind then left = left - (claim.behind - behind) end
  end
  return math.min(left, bucket.size)
end

local function lacksTokens(bucket, cost, canWait)
  -- As in the process's own queue, a call that waits holds back the cheaper ones that came after it.
  if canWait and bucket.hasWaiter then return true end
  local left = cost > 0 and tokensLeft(bucket) or bucket.size - bucket.spent
  -- Rounding must not refuse the tenth call of 0.1 on a quota of 1.
  return left + bucket.size * 1e-12 < math.min(cost, bucket.size)
end

local function ownClaim(bucket)
  if not bucket.own then
    bucket.own = { channel = channel, cost = 0, want = 0, behind = 0, seen = now }
    table.insert(bucket.claims, bucket.own)
  end
  bucket.own.expiry, bucket.claimsEnd, bucket.hasChanged = now + TOKEN_CLAIM_MS, now + TOKEN_CLAIM_MS, true
  return bucket.own
end

-- Notes a refusal. A waiter has a ticket, which is published when a refund makes room for it.
local function claimTokens(bucket, cost, ticket)
  local own = ownClaim(bucket)
  local most = math.min(bucket.rate * BURST_MS, bucket.size / #bucket.claims)
  if not bucket.hasWaiter then own.cost = math.min(cost, bucket.size) end
  own.want, own.seen = math.max(own.cost, math.min(own.want + cost, most)), now
  if ticket then own.ticket, bucket.hasWaiter = ticket, true end
end

local function spend(bucket, cost)
  -- The upper bound keeps the sum finite.
  bucket.spent, bucket.hasChanged = math.min(math.max(0, bucket.spent) + cost, 1e300), true
  local own = bucket.own
  local lead = math.max(0, cost - (own and own.behind or 0))
  if own then own.behind = math.max(0, own.behind - cost) end
  if lead == 0 then return end
  for _, claim in ipairs(bucket.claims) do
    if claim ~= own then claim.behind = math.min(claim.behind + lead, claim.want) end
  end
end

local function grantTokens(bucket, cost)
  spend(bucket, cost)
  local own = bucket.own
  -- A quiet process keeps its claim for as long as another is being refused.
  if own then own.cost, own.seen, own.expiry = math.min(cost, own.want), now, bucket.claimsEnd end
end

local function giveBack(bucket, tokens)
  local ofExcess = math.min(tokens, bucket.excess)
  bucket.excess, bucket.hasChanged = bucket.excess - ofExcess, true
  bucket.spent = math.max(bucket.spent - (tokens - ofExcess), math.min(0, bucket.spent))
  keepBatchesSpent(bucket)
  for _, claim in ipairs(bucket.claims) do
    if claim.ticket and claim.cost <= bucket.size - bucket.spent then
      redis.pcall('PUBLISH', claim.channel, claim.ticket)
      claim.ticket = nil
    end
  end
end

local function refund(bucket, tokens, number)
  local own = ownClaim(bucket)
  -- The client has sent this one again after a reconnect.
  if number <= (own.refunded or 0) then return end
  own.refunded, own.behind = number, math.min(own.behind + tokens, own.want)
  giveBack(bucket, tokens)
end

local function canPrepay(bucket, tokens)
  return heldIn(bucket.batches) + tokens <= tokensLeft(bucket) * ${HELD_PART}
end

local function prepay(bucket, id, tokens)
  if bucket.batches[id] then return end
  bucket.batches[id] = { tokens = tokens, expiry = now + BATCH_TTL_MS }
  grantTokens(bucket, tokens)
end

local function settle(bucket, id, unused)
  if not bucket.batches[id] then return end
  bucket.batches[id] = nil
  giveBack(bucket, unused)
end
`;
