/** Prepaid tokens last for this long, or for this part of the quota's period if that is shorter. */
export const PREPAID_MS = 50;
export const PREPAID_PART = 0.01;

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
 *
 * The fields `size`, `excess` and `excessRate` may be missing.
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

-- An adjustment has the numbers of when its call began, so they are not current.
local function openBucket(key, size, per, isCurrent)
  local saved = redis.call('HMGET', key, 'spent', 'at', 'rate', 'keep', 'claims', 'size', 'excess', 'excessRate')
  local rate = size / per
  local bucket = {
    key = key, size = tonumber(saved[6]) or size, rate = tonumber(saved[3]) or rate, hadExcess = saved[7],
    spent = tonumber(saved[1]) or 0, excess = tonumber(saved[7]) or 0, excessRate = tonumber(saved[8]),
    keep = tonumber(saved[4]) or 0, claims = {}, claimsEnd = 0
  }
  if saved[1] then refill(bucket, math.max(0, exactNow - saved[2])) end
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
  local needed = math.max(bucket.claimsEnd, now + math.min(math.ceil(bucket.spent / bucket.rate), 1e13))
  local keep = bucket.keep <= needed and needed + 1000 or bucket.keep
  redis.call('HSET', bucket.key,
    'spent', bucket.spent, 'at', exactNow, 'rate', bucket.rate, 'size', bucket.size, 'keep', keep, 'claims', claims)
  if bucket.excess > 0 then
    redis.call('HSET', bucket.key, 'excess', bucket.excess, 'excessRate', bucket.excessRate)
  elseif bucket.hadExcess then
    redis.call('HDEL', bucket.key, 'excess', 'excessRate')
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

-- Tokens are prepaid only from the top of the bucket, so those that lapse never cost the fleet more than that.
local function canPrepay(bucket, tokens)
  return tokensLeft(bucket) - tokens >= bucket.size * (1 - 2 * ${PREPAID_PART})
end

-- The bucket must not fill up while they can still be used, or the fleet could spend both at once.
local function prepay(bucket, tokens)
  bucket.spent = math.max(bucket.spent, math.min(bucket.rate * ${PREPAID_MS}, bucket.size * ${PREPAID_PART}))
  grantTokens(bucket, tokens)
end

local function refund(bucket, tokens, number)
  local own = ownClaim(bucket)
  -- The client has sent this one again after a reconnect.
  if number <= (own.refunded or 0) then return end
  own.refunded, own.behind = number, math.min(own.behind + tokens, own.want)
  local ofExcess = math.min(tokens, bucket.excess)
  bucket.excess = bucket.excess - ofExcess
  bucket.spent = math.max(bucket.spent - (tokens - ofExcess), math.min(0, bucket.spent))
  for _, claim in ipairs(bucket.claims) do
    if claim.ticket and claim.cost <= bucket.size - bucket.spent then
      redis.pcall('PUBLISH', claim.channel, claim.ticket)
      claim.ticket = nil
    end
  end
end
`;
