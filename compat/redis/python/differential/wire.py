"""RESP on a bare socket, so that no client library smooths over a difference."""

import socket
from typing import NamedTuple

PLAIN = frozenset(range(33, 127)) - frozenset(b"\"'\\")
ESCAPES = {ord("\n"): b"\\n", ord("\t"): b"\\t", ord('"'): b'\\"', ord(" "): b" "}


class Frame(NamedTuple):
    """Equal frames were equal bytes."""

    line: bytes
    text: bytes = b""
    items: tuple = ()

    def is_error(self):
        return self.line.startswith(b"-")

    def is_message(self):
        return bool(self.items) and self.items[0].text in (b"message", b"pmessage")

    def __repr__(self):
        parts = [show([self.line]), self.text and show([self.text]), *map(repr, self.items)]
        return "(" + " ".join(filter(None, parts)) + ")"


CLOSED = Frame(b"closed")
SILENT = Frame(b"silent")


class Wire:
    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=20)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = self.socket.makefile("rb")

    def send(self, data):
        self.socket.sendall(data)

    def read(self):
        try:
            line = self.input.readline()
        except TimeoutError:
            return SILENT
        if not line:
            return CLOSED
        assert line.endswith(b"\r\n"), line
        line = line[:-2]
        kind = line[:1]
        if kind in b"$=" and line != b"$-1":
            text = self.input.read(int(line[1:]))
            assert self.input.read(2) == b"\r\n", line
            return Frame(line, text)
        if kind in b"*~>%":
            count = int(line[1:]) * (2 if kind == b"%" else 1)
            return Frame(line, items=tuple(self.read() for _ in range(count)))
        return Frame(line)

    def call(self, *words):
        self.send(as_array(words))
        return self.read()

    def close(self):
        self.input.close()
        self.socket.close()


def as_array(words):
    bulks = (b"$%d\r\n%b\r\n" % (len(word), word) for word in words)
    return b"*%d\r\n%b" % (len(words), b"".join(bulks))


def as_line(words, random):
    """Spells each word in one of the ways that a person could."""

    def spell(word):
        if word and PLAIN.issuperset(word):
            return random.choice([word, word, word, b"'%b'" % word, quote(word)])
        return quote(word)

    gap, end = random.choice([b" ", b" ", b"  ", b"\t"]), random.choice([b"\r\n", b"\n", b" \r\n"])
    return random.choice([b"", b"", b" ", b"\r\n"]) + gap.join(map(spell, words)) + end


def quote(word):
    def spell(byte):
        return bytes([byte]) if byte in PLAIN else ESCAPES.get(byte, b"\\x%02x" % byte)

    return b'"%b"' % b"".join(map(spell, word))


def show(words):
    """As redis-cli would take them, except that long words are cut short."""

    def spell(word):
        if len(word) > 160:
            return f"{spell(word[:24])}...[{len(word)} bytes]"
        return (word if word and PLAIN.issuperset(word) else quote(word)).decode()

    return " ".join(map(spell, words))
