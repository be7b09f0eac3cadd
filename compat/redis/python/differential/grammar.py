"""Random commands: mostly right, on few enough keys that they meet."""

import re

# A word in angle brackets is drawn by the Grammar method of that name. [a|b] is one or neither,
# and {a|b} is up to three.
EXPIRY = "EX <span>|PX <span>|EXAT <second>|PXAT <millisecond>"
COMPARISON = "IFEQ <value>|IFNE <value>|IFDEQ <digest>|IFDNE <digest>"
FORMS = {
    "get getdel strlen digest incr decr persist type": "<key>",
    "ttl pttl expiretime pexpiretime": "<key>",
    "getex": f"<key> [{EXPIRY}|PERSIST]",
    "getrange substr": "<key> <integer> <integer>",
    "getset setnx append": "<key> <value>",
    "mget del unlink exists touch watch": "<key> {<key>}",
    "set": f"<key> <value> [NX|XX|{COMPARISON}] [GET] [{EXPIRY}|KEEPTTL]",
    "setex psetex": "<key> <span> <value>",
    "mset msetnx": "<key> <value> {<key> <value>}",
    "msetex": f"2 <key> <value> <key> <value> [NX|XX] [{EXPIRY}|KEEPTTL]",
    "setrange": "<key> <integer> <value>",
    "delex": f"<key> [{COMPARISON}]",
    "lcs": "<key> <key> {LEN|IDX|IDX|WITHMATCHLEN|MINMATCHLEN <integer>}",
    "incrby decrby": "<key> <integer>",
    "incrbyfloat": "<key> <fraction>",
    "increx": "<key> [BYINT <integer>|BYFLOAT <fraction>] [LBOUND <number>] [UBOUND <number>] "
    f"[SATURATE] [{EXPIRY}|PERSIST] [ENX]",
    "expire pexpire": "<key> <span> [NX|XX|GT|LT] [XX|GT]",
    "expireat": "<key> <second> [NX|XX|GT|LT] [XX|LT]",
    "pexpireat": "<key> <millisecond> [NX|XX|GT|LT]",
    "rename renamenx": "<key> <key>",
    "copy": "<key> <key> [DB <database>] [REPLACE]",
    "move": "<key> <database>",
    "keys": "<pattern>",
    "scan": "0 [MATCH <pattern>] [TYPE string|TYPE hash|NOVALUES] COUNT 1000",
    "flushdb flushall": "[SYNC|ASYNC]",
    "dbsize multi discard exec unwatch reset quit time": "",
    "publish": "<topic> <value>",
    "pubsub": "[CHANNELS|CHANNELS <pattern>|NUMSUB|NUMSUB <topic> <topic>|NUMPAT|HELP]",
    "subscribe": "<topic> {<topic>}",
    "psubscribe": "<pattern> {<pattern>}",
    "unsubscribe": "[<topic>|<topic> <topic>]",
    "punsubscribe": "[<pattern>|<pattern> <pattern>]",
    "hello": "[2|3|3|<integer>] [AUTH default <value>|AUTH <key> <value>|SETNAME <key>]",
    "auth": "[default] <value>",
    "select": "<database>",
    "client": "[ID|GETNAME|GETNAME|SETNAME <key>|SETINFO LIB-NAME <key>|SETINFO LIB-VER <key>|"
    "INFO|LIST|HELP]",
    "ping": "[<value>]",
    "echo": "<value>",
    "command": "[COUNT|LIST|INFO get|DOCS get|HELP]",
    "config": "[GET databases|GET DATAB*|GET proto-max-bulk-len|GET nothing|HELP]",
    "info": "[server|keyspace|nothing]",
}
FORM_OF = {name: form for names, form in FORMS.items() for name in names.split()}
WEIGHTS = dict.fromkeys(FORM_OF, 4) | {"set": 30, "get": 10, "increx": 16, "publish": 12}
WEIGHTS |= dict.fromkeys(["flushdb", "flushall", "quit", "reset", "command", "info", "multi"], 1)
WEIGHTS |= dict.fromkeys(["subscribe", "psubscribe", "select"], 2)
KEYWORDS = sorted(set(re.findall(r"[A-Z]{2,}", " ".join(FORMS.values()))))

KEYS = [b"a", b"b", b"ab", b"n", b"m"] * 3
KEYS += [b"", b"A", b"a b", b"\x00\xff\r\n", b"k[*]", "é".encode(), b"long" * 70]
TOPICS = [b"a", b"a", b"b", b"ab", b"", b"\x00\xff\r\n"]
PATTERN_PARTS = rb"* * * * ? a b [ab] [^a] [a-c] [c-a] \* \ [ ] [a- [] [^ [\]] k\[".split()
LIMITS = [2**31 - 1, 2**31, 2**32, 2**63 // 1000, 2**63 // 1000 + 1, 2**62, 2**63 - 2, 2**63 - 1]
NOT_INTEGERS = [b"", b"-", b"-0", b"+1", b"01", b" 1", b"1 ", b"1.0", b"1e2", b"0x10", b"1\x00"]
NOT_INTEGERS += [b"%d" % number for number in (2**63, -(2**63) - 1, 2**64 - 1, 2**64, 10**30)]
ODD_FRACTIONS = b"""inf -inf +Infinity nan . .5 5. -.5e1 1e 1e+ 1E+2 e1 1e-20 -1e-20 1e30 1e4932
    -1e4932 1e4933 1e-4940 1e-5000 0e99999 1e99999999999 0x 0x. 0x.8 0x1.8p1 0X1P-2 0x1p 0x1e -0x1e+
    0x0p0 1..2 ..1 1.2.3 1_0 1,5 --1 -0.0 0.000000000000000005 123456789.123456789123""".split()
# Few, so that GT and LT meet equal moments. They are far beyond the end of any ordinary span.
MILLISECONDS = [9_000_000_000_000 + offset for offset in (0, 1, 499, 500, 1000)]
# XXH3 of "v".
DIGEST = b"f7042be43fb80714"


class Grammar:
    def __init__(self, random):
        self.random = random

    def command(self, name=None):
        random = self.random
        name = name or random.choices(list(WEIGHTS), WEIGHTS.values())[0]
        form = re.sub(r"\[(.*?)\]", lambda part: self.some(part[1], [0, 1, 1]), FORM_OF[name])
        form = re.sub(r"\{(.*?)\}", lambda part: self.some(part[1], [0, 1, 2, 3]), form)
        words = [self.word(word) for word in [name, *form.split()]]
        while random.random() < 0.15:
            self.spoil(words)
        self.lengthen_spans(words)
        return words

    def some(self, choices, counts):
        return " ".join(self.random.choices(choices.split("|"), k=self.random.choice(counts)))

    def word(self, word):
        if word.startswith("<"):
            return getattr(self, word[1:-1])()
        if self.random.random() < 0.2:
            word = "".join(self.random.choice([letter, letter.swapcase()]) for letter in word)
        return word.encode()

    def spoil(self, words):
        random = self.random
        stray = random.choice([self.key, self.value, self.number, self.keyword, self.keyword])()
        at = random.randint(1, len(words))
        match random.randrange(13):
            case 0 | 1 | 2:
                del words[at : at + 1]
            case 3 | 4 | 5:
                words[at : at + 1] = [stray]
            case 6 | 7:
                words.insert(at, stray)
            case 8 | 9:
                words += [self.keyword(), stray]
            case 10 | 11:
                words += words[at : at + 2]
            case _:
                words[0] = random.choice([words[0] + b"_", self.key(), b"x" * 200])

    def lengthen_spans(self, words):
        """The two clocks are read at different moments, so no key may end during a run, and no
        two spans may be so alike that the clock decides which ends first."""
        takes_span = words[0].lower() in (b"expire", b"pexpire", b"setex", b"psetex")
        for at, word in enumerate(words[2:], 2):
            is_span = at == 2 and takes_span or words[at - 1].lower() in (b"ex", b"px")
            if is_span and re.fullmatch(rb"[1-9]\d{0,18}", word) and int(word) <= 2**62:
                words[at] = b"%d" % (int(word) + self.random.randrange(10**7, 4 * 10**9))

    def keyword(self):
        return self.word(self.random.choice(KEYWORDS))

    def key(self):
        return self.random.choice(KEYS)

    def topic(self):
        return self.random.choice(TOPICS)

    def pattern(self):
        return b"".join(self.random.choices(PATTERN_PARTS, k=self.random.choice([0, 1, 1, 2, 3])))

    def database(self):
        return self.usually(self.random.choice([0, 0, 0, 0, 1, 15, 16]))

    def value(self):
        random = self.random
        kind = random.random()
        if kind < 0.02:
            return random.randbytes(random.choice([32_767, 32_768, 32_769, 70_000]))
        if kind < 0.55:
            return self.number()
        if kind < 0.75:
            return random.choice([b"v", b"v", b"w", b""])
        return bytes(random.choices(b"abc\x00\xff\r\n", k=random.randrange(30)))

    def digest(self):
        return self.random.choice([DIGEST, DIGEST.upper(), b"0" * 16])

    def number(self):
        return self.random.choice([self.integer, self.integer, self.integer, self.fraction])()

    def integer(self):
        random = self.random
        kind = random.random()
        if kind < 0.75:
            return b"%d" % random.randint(-6, 12)
        if kind < 0.92:
            number = random.choice([*LIMITS, 2**63 - 1, 40_000])
            return b"%d" % random.choice([number, number, -number, -number - 1])
        return random.choice(NOT_INTEGERS)

    def fraction(self):
        random = self.random
        kind = random.random()
        if kind < 0.5:
            return b"%.*f" % (random.randrange(5), random.uniform(-10, 10))
        if kind < 0.7:
            return b"%re%d" % (random.uniform(-10, 10), random.randint(-25, 25))
        return random.choice(ODD_FRACTIONS)

    def span(self):
        return self.usually(1)

    def second(self):
        return self.usually(self.random.choice(MILLISECONDS) // 1000)

    def millisecond(self):
        return self.usually(self.random.choice(MILLISECONDS))

    def usually(self, number):
        return b"%d" % number if self.random.random() < 0.8 else self.integer()
