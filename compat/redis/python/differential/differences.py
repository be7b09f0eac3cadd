"""Where Larder differs on purpose. docs/redis.md has the same list.

The grammar names no command, subcommand or setting that Larder lacks.
"""

import os
import re
import time
from itertools import pairwise

# In a cluster, a message may reach its subscribers after PUBLISH has been answered.
MESSAGES_MAY_LAG = "MEMBER_BIN" in os.environ
SUBSCRIBING = (b"subscribe", b"psubscribe", b"unsubscribe", b"punsubscribe")
NAME_BYTES_MAX = 1024


def is_withheld(words, may_be_queued):
    """Whether the servers would part ways if they were sent this."""
    name, *arguments = lowered = [word.lower() for word in words]
    takes_names = name in (
        *SUBSCRIBING,
        b"keys",
        b"scan",
        b"pubsub",
        b"config",
        b"client",
        b"hello",
    )
    names = arguments if takes_names else arguments[:1] if name == b"publish" else []
    return any(
        [
            # Topics, patterns and the names of clients are limited.
            any(len(word) > NAME_BYTES_MAX for word in names),
            # Subscriptions cannot be changed inside a transaction.
            name in SUBSCRIBING and may_be_queued,
            # A malformed digest is always refused.
            any(
                option in (b"ifdeq", b"ifdne") and not re.fullmatch(rb"[0-9a-f]{16}", digest)
                for option, digest in pairwise(arguments)
            ),
            # SET takes one condition.
            name == b"set" and has_two_conditions(set(arguments[2:])),
            # A zero byte does not end a name, a cursor or an option.
            name in (b"client", b"hello", b"scan", b"config") and b"\0" in b"".join(arguments),
            # An unknown user is refused, where Redis 8.8.0 without passwords does not reply.
            any(
                option.lower() == b"auth" and user != b"default"
                for option, user in pairwise(words[:-1])
            ),
            # DBSIZE counts no expired key. Redis counts them for a while, and MSETEX can make some.
            name == b"msetex" and any(is_past(*pair) for pair in pairwise(arguments)),
            # CLIENT LIST and COMMAND LIST take no filter.
            lowered[:2] in ([b"client", b"list"], [b"command", b"list"]) and len(words) > 2,
        ]
    )


def has_two_conditions(options):
    return bool(options & {b"nx", b"xx"} and options & {b"ifeq", b"ifne", b"ifdeq", b"ifdne"})


def is_past(option, moment):
    per_second = {b"exat": 1, b"pxat": 1000}.get(option, 0)
    return moment.isdigit() and len(moment) < 20 and int(moment) < time.time() * per_second


def describes_the_server(words):
    """Whether only the type of the reply is the same."""
    name, subcommand = [*(word.lower() for word in words), b""][:2]
    return (
        name in (b"hello", b"info", b"command")
        or (name == b"client" and subcommand in (b"id", b"info", b"list"))
        or (name in (b"client", b"config", b"pubsub") and subcommand == b"help")
    )
