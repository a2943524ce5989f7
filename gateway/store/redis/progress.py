"""Each server's latest commit, by which a Redis that has gone back in time is noticed.

A sorted set has a member for each server. Its score is the stamp of that server's latest commit: the time in
microseconds, made to grow with each commit.
"""

WRITERS = "2:writers"
KEPT = 1000  # the servers that wrote last; a start removes the others

HAS_REACHED = f"""
local function has_reached(writers, writer, stamp)
  if stamp == '0' then return true end
  local latest = redis.call('ZSCORE', writers, writer)
  if not latest then latest = redis.call('ZRANGE', writers, -{KEPT}, -{KEPT}, 'WITHSCORES')[2] end
  return tonumber(latest or 0) >= tonumber(stamp)
end
"""

# KEYS: the writers, the origin and the format. ARGV: a writer and its stamp.
# It does not declare `no-writes`, so a replica refuses it. A replica may be behind without anything being lost.
LOOK = f"""#!lua flags=allow-oom{HAS_REACHED}
local is_whole = has_reached(KEYS[1], ARGV[1], ARGV[2]) and 1 or 0
return {{redis.call('TIME'), redis.call('GET', KEYS[3]), is_whole, redis.call('GET', KEYS[2])}}
"""
