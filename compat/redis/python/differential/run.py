"""One seed's worth of commands, taking turns on a few connections to each server."""

from collections import Counter
from random import Random

from .agreement import messages_agree, replies_agree
from .differences import MESSAGES_MAY_LAG, SUBSCRIBING, is_withheld
from .grammar import KEYS, Grammar
from .wire import CLOSED, Wire, as_array, as_line, show

CLIENTS = 3
TURNS = 120
LINE_WORDS_BYTES_MAX = 8000


class Disagreement(Exception):
    pass


class Tally:
    def __init__(self):
        self.sent = 0
        self.succeeded = Counter()
        self.events = Counter()


class Client:
    """A connection to each server, and what Redis's replies have shown of their state."""

    def __init__(self, number, ports):
        self.number = number
        self.wires = [Wire(port) for port in ports]
        self.forget()

    def forget(self):
        self.queued = None
        self.subscriptions = {b"subscribe": set(), b"psubscribe": set()}
        self.is_resp3 = False

    def is_only_listening(self):
        return not self.is_resp3 and any(self.subscriptions.values())

    def read_reply(self, wire, words):
        """Returns the messages that came first, and the frames of the reply."""
        name, count = words[0].lower(), 1
        if name in SUBSCRIBING:
            count = len(words) - 1 or len(self.subscriptions[name.replace(b"un", b"")]) or 1
        messages, frames = [], []
        while len(frames) < count:
            frame = wire.read()
            (messages if frame.is_message() else frames).append(frame)
            if not frame.items:
                break
        return messages, frames

    def note(self, words, frame):
        name = words[0].lower()
        if frame.line == b"+QUEUED":
            self.queued.append(words)
        elif name == b"exec":
            queued, self.queued = self.queued or [], None
            for command, item in zip(queued, frame.items, strict=False):
                self.note(command, item)
        elif frame.is_error():
            pass
        elif name in (b"multi", b"discard"):
            self.queued = [] if name == b"multi" else None
        elif name == b"reset":
            self.forget()
        elif name == b"hello":
            self.is_resp3 = frame.line.startswith(b"%")
        elif name in self.subscriptions:
            self.subscriptions[name].update(words[1:])
        elif name in SUBSCRIBING:
            names = self.subscriptions[name.replace(b"un", b"")]
            names -= set(words[1:] or names)

    def close(self):
        for wire in self.wires:
            wire.close()


class Run:
    def __init__(self, seed, ports, tally):
        self.seed, self.ports, self.tally = seed, ports, tally
        self.random = Random(seed)
        self.grammar = Grammar(self.random)
        self.clients = [Client(number, ports) for number in range(CLIENTS)]
        self.history = []

    def play(self):
        try:
            self.exchange(self.clients[0], [[b"flushall"]])
            for client in self.clients:
                self.exchange(client, [[b"hello", self.random.choice([b"2", b"3"])]])
            for _ in range(TURNS):
                client = self.random.choice(self.clients)
                self.exchange(client, self.turn(client))
            for client in self.clients:
                self.exchange(client, [[b"reset"]])
            self.compare_contents(self.clients[0])
        finally:
            for client in self.clients:
                client.close()

    def turn(self, client):
        """The commands that a client sends before it reads."""
        random = self.random
        names = [None] * random.choice([1, 1, 1, 3, 8, 25])
        kind = random.random()
        if client.is_only_listening() and kind < 0.8:
            names = [random.choice(["ping", "subscribe", "unsubscribe", "punsubscribe", "reset"])]
        elif client.queued is not None and kind < 0.6:
            names = [*names[:2], "exec"]
        elif kind < 0.2:
            names = ["multi", *names[:6], "exec"]
        elif kind < 0.3:
            names = ["watch"]

        commands, may_be_queued = [], client.queued is not None
        for words in map(self.grammar.command, names):
            if not is_withheld(words, may_be_queued):
                commands.append(words)
                may_be_queued |= words[0].lower() == b"multi"
                if words[0].lower() == b"quit":
                    break
        return commands

    def exchange(self, client, commands):
        requests = [self.encode(words) for words in commands]
        data = b"".join(requests)
        cut = self.random.randint(0, len(data)) if self.random.random() < 0.2 else 0
        for wire in client.wires:
            wire.send(data[:cut])
            wire.send(data[cut:])
        for words, request in zip(commands, requests, strict=True):
            form = "" if request.startswith(b"*") else " inline"
            self.history.append((f"{client.number}{form}", words))
            self.compare_replies(client, words)
        if commands and commands[-1][0].lower() == b"quit":
            ends = [wire.read() for wire in client.wires]
            self.require(ends == [CLOSED, CLOSED], *ends)
            client.close()
            self.clients[client.number] = Client(client.number, self.ports)

    def encode(self, words):
        if self.random.random() < 0.1 and sum(map(len, words)) < LINE_WORDS_BYTES_MAX:
            self.tally.events["inline"] += 1
            return as_line(words, self.random)
        return as_array(words)

    def compare_replies(self, client, words):
        (heard, redis), (also_heard, larder) = (
            client.read_reply(wire, words) for wire in client.wires
        )
        if not MESSAGES_MAY_LAG:
            self.require(messages_agree(heard, also_heard), heard, also_heard)
        self.require(replies_agree(words, client.queued, redis, larder), redis, larder)
        self.count(client, words, heard, redis[0])
        client.note(words, redis[0])

    def count(self, client, words, messages, frame):
        name, events = words[0].lower(), self.tally.events
        self.tally.sent += 1
        if not frame.is_error() and frame.line != b"+QUEUED":
            self.tally.succeeded[name.decode()] += 1
        events["RESP3" if client.is_resp3 else "RESP2"] += 1
        events["error"] += frame.is_error()
        events["message"] += len(messages)
        events["large value"] += len(frame.text) > 32 << 10
        events["transaction"] += name == b"exec" and bool(frame.items)
        events["watched key changed"] += name == b"exec" and frame.line in (b"*-1", b"_")

    def compare_contents(self, client):
        for database in (b"0", b"1", b"15"):
            reads = [[name, key] for key in sorted(set(KEYS)) for name in (b"get", b"pexpiretime")]
            self.exchange(client, [[b"select", database], *reads])
            self.history.append((client.number, [b"scan", b"...", b"count", b"2"]))
            redis, larder = map(scan_all, client.wires)
            self.require(redis == larder, redis, larder)

    def require(self, agreed, redis, larder):
        if not agreed:
            lines = [f"{client}> {show(words)}" for client, words in self.history]
            lines += [f"Redis:  {redis}", f"Larder: {larder}"]
            raise Disagreement("\n".join([*lines, f"Repeat with SEEDS={self.seed}"]))


def scan_all(wire):
    cursor, keys = b"0", set()
    while True:
        following, page = wire.call(b"scan", cursor, b"count", b"2").items
        keys.update(page.items)
        cursor = following.text
        if cursor == b"0":
            return sorted(keys)
