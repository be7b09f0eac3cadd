//! The commands that Larder lacks. Their errors open as Redis's do for an unknown command, which
//! is what clients look for before they fall back to another.

use crate::redis::frame::{Error, QUOTED_BYTES_MAX, quotable};

const FAMILIES: &[(&str, &str)] = &[
    (
        "hashes",
        "hdel hexists hexpire hexpireat hexpiretime hget hgetall hgetdel hgetex hincrby hincrbyfloat \
         hkeys hlen hmget hmset hpersist hpexpire hpexpireat hpexpiretime hpttl hrandfield hscan hset \
         hsetex hsetnx hstrlen httl hvals",
    ),
    (
        "lists",
        "blmove blmpop blpop brpop brpoplpush lindex linsert llen lmove lmpop lpop lpos lpush lpushx \
         lrange lrem lset ltrim rpop rpoplpush rpush rpushx sort sort_ro",
    ),
    (
        "sets",
        "sadd scard sdiff sdiffstore sinter sintercard sinterstore sismember smembers smismember smove \
         spop srandmember srem sscan sunion sunionstore",
    ),
    (
        "sorted sets",
        "bzmpop bzpopmax bzpopmin zadd zcard zcount zdiff zdiffstore zincrby zinter zintercard \
         zinterstore zlexcount zmpop zmscore zpopmax zpopmin zrandmember zrange zrangebylex \
         zrangebyscore zrangestore zrank zrem zremrangebylex zremrangebyrank zremrangebyscore zrevrange \
         zrevrangebylex zrevrangebyscore zrevrank zscan zscore zunion zunionstore geoadd geodist geohash \
         geopos georadius georadiusbymember geosearch geosearchstore",
    ),
    (
        "streams",
        "xack xackdel xadd xautoclaim xclaim xdel xdelex xgroup xinfo xlen xpending xrange xread \
         xreadgroup xrevrange xsetid xtrim",
    ),
    (
        "scripts",
        "eval eval_ro evalsha evalsha_ro fcall fcall_ro function script",
    ),
    (
        "bitmaps",
        "bitcount bitfield bitfield_ro bitop bitpos getbit setbit",
    ),
    ("HyperLogLogs", "pfadd pfcount pfmerge"),
];

#[cold]
pub fn explain(name: &[u8], arguments: &[&[u8]]) -> Error {
    let is_named = |command: &str| name.eq_ignore_ascii_case(command.as_bytes());
    let mut error = Error::quoting_start("ERR unknown command '", name, "'")
        .0
        .into_owned();
    if let Some((family, _)) = FAMILIES
        .iter()
        .find(|(_, commands)| commands.split(' ').any(is_named))
    {
        let remedy = "it serves strings, counters, transactions and pub/sub";
        error.extend(format!(": Larder does not support {family} yet; {remedy}").bytes());
        return Error(error.into());
    }
    if !arguments.is_empty() {
        error.extend(b", with args beginning with: ");
    }
    let limit = error.len() + QUOTED_BYTES_MAX;
    for argument in arguments {
        let Some(room @ 1..) = limit.checked_sub(error.len()) else {
            break;
        };
        error.extend([b"'", quotable(argument, room), b"' "].concat());
    }
    Error(error.into())
}
