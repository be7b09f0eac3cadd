"""Larder beside a real Redis. SEEDS=7 repeats one run, and SEEDS=0-999 makes many."""

import os
import socket
import subprocess
from contextlib import closing

import pytest

from differential.grammar import FORM_OF
from differential.run import Disagreement, Run, Tally
from differential.wire import CLOSED, Wire

FIRST_SEED, _, LAST_SEED = os.environ.get("SEEDS", "0-59").partition("-")
SEEDS = range(int(FIRST_SEED), int(LAST_SEED or FIRST_SEED) + 1)
SEEDS_TO_COVER_EVERYTHING = 20


@pytest.fixture
def ports(larder, tmp_path):
    """Redis's, then Larder's."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--dir", tmp_path]
    command += ["--save", "", "--proto-max-bulk-len", "64mb"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as redis:
        try:
            assert any("Ready to accept" in line for line in redis.stdout), "Redis did not start"
            yield port, larder.port
        finally:
            redis.kill()


def ask_both(ports, *words):
    for port in ports:
        with closing(Wire(port)) as wire:
            yield wire.call(*words)


def names(frame):
    return {item.text.decode() for item in frame.items}


def test_random_commands_get_the_replies_that_redis_gives(ports):
    tally = Tally()
    for seed in SEEDS:
        try:
            Run(seed, ports, tally).play()
        except Disagreement as disagreement:
            pytest.fail(str(disagreement), pytrace=False)
    print(f"{len(SEEDS)} seeds, {tally.sent} commands: {dict(tally.events)}")
    if len(SEEDS) >= SEEDS_TO_COVER_EVERYTHING:
        _, served = map(names, ask_both(ports, b"command", b"list"))
        # A Redis server has no such command to compare with, so it has a test of its own.
        served.remove("sentinel")
        assert served == set(tally.succeeded), "each command must be sent, and succeed"
        assert all(tally.events.values()), tally.events


def test_every_string_command_of_redis_is_served(ports):
    strings, _ = ask_both(ports, b"command", b"list", b"filterby", b"aclcat", b"string")
    _, served = ask_both(ports, b"command", b"list")
    assert {"get", "incr"} < names(strings) < names(served)


def test_commands_are_described_with_the_same_arity_and_keys(ports):
    redis, larder = (
        [(row.items[:2], row.items[3:6]) for row in reply.items]
        for reply in ask_both(ports, b"command", b"info", *map(str.encode, FORM_OF))
    )
    assert redis == larder


def test_malformed_requests_get_the_same_last_words(ports):
    def replies(port, request):
        with closing(Wire(port)) as wire:
            wire.send(b"*0\r\n*-1\r\n\r\nPING\r\n" + request)
            return [wire.read() for _ in range(3)]

    for request in [
        b"*x\r\n",
        b"*01\r\n",
        b"*\r\n",
        b"*1\r\n:1\r\n",
        b"*1\r\n$x\r\n",
        b"*1\r\n$-1\r\n",
        b"*1\r\n$+4\r\nPING\r\n",
        b'ECHO "open\r\n',
        b"ECHO 'shut'tight\r\n",
    ]:
        redis, larder = (replies(port, request) for port in ports)
        assert redis == larder, request
        assert larder[-1] == CLOSED


def test_larder_refuses_what_is_withheld_from_the_comparison(larder):
    with closing(Wire(larder.port)) as wire:
        assert wire.call(b"multi").line == b"+OK"
        assert wire.call(b"subscribe", b"news").is_error()
        assert wire.call(b"exec").line.startswith(b"-EXECABORT")
        for line, complaint in [
            (b"publish %b x" % (b"t" * 1025), b"over the limit"),
            (b"set jam plum ifdne xyz", b"16 hexadecimal"),
            (b"set jam plum ifeq fig xx", b"syntax error"),
            (b"client setname a\0b", b"special characters"),
            (b"auth nobody secret", b"WRONGPASS"),
            (b"client list type normal", b"wrong number of arguments"),
            (b"hset jar jam plum", b"does not support hashes"),
        ]:
            assert complaint in wire.call(*line.split()).line, line
