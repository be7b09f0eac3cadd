"""Whether two replies agree. They must be the same bytes, except where no two servers could be."""

from itertools import groupby

from .differences import describes_the_server
from .grammar import MILLISECONDS

CLOCK_SLACK_SECONDS = 30
EXACT_MOMENTS = {*MILLISECONDS, *(moment // 1000 for moment in MILLISECONDS)}


def replies_agree(words, queued, redis, larder):
    """Each reply is a list of frames. `queued` is what an EXEC would run."""
    if words[0].lower().endswith(b"unsubscribe") and len(words) == 1:
        return in_any_order(redis) == in_any_order(larder)
    return len(redis) == len(larder) and all(
        frames_agree(words, queued, *pair) for pair in zip(redis, larder, strict=True)
    )


def frames_agree(words, queued, redis, larder):
    if redis == larder:
        return True
    if redis.line[:1] != larder.line[:1] or redis.line[:1] in b"+-":
        return False
    if describes_the_server(words):
        return True
    name = words[0].lower()
    if name in (b"ttl", b"pttl", b"expiretime", b"pexpiretime"):
        one, other = int(redis.line[1:]), int(larder.line[1:])
        slack = CLOCK_SLACK_SECONDS * (1000 if name.startswith(b"p") else 1)
        return min(one, other) > 0 and one not in EXACT_MOMENTS and abs(one - other) <= slack
    if redis.line != larder.line:
        return False
    match name:
        case b"exec":
            rows = zip(queued, redis.items, larder.items, strict=True)
            return all(frames_agree(command, [], *pair) for command, *pair in rows)
        case b"keys" | b"config":
            return sorted(redis.items) == sorted(larder.items)
        case b"pubsub" if words[1].lower() == b"channels":
            return sorted(redis.items) == sorted(larder.items)
        case b"scan":
            # A cursor means something only to the server that made it.
            is_whole = words[1] == b"0" and words[-1] == b"1000"
            return not is_whole or sorted(redis.items[1].items) == sorted(larder.items[1].items)
    return name == b"time"


def in_any_order(confirmations):
    """Names leave in the order of a hash table, while the count falls."""
    names = sorted(frame.items[1:2] for frame in confirmations)
    return names, [frame._replace(items=frame.items[::2]) for frame in confirmations]


def messages_agree(redis, larder):
    """The patterns that match one message are tried in the order of a hash table."""

    def by_publication(messages):
        return [sorted(copies) for _, copies in groupby(messages, lambda frame: frame.items[-2:])]

    return by_publication(redis) == by_publication(larder)
