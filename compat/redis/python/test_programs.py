"""Redis's own redis-cli and redis-benchmark."""

import csv
import subprocess

import pytest


@pytest.fixture
def run(larder):
    def run_program(program, *arguments, stdin=""):
        command = [program, "-h", "127.0.0.1", "-p", str(larder.port), *arguments]
        result = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=60)
        # Both programs merely warn when a server lacks something that they ask for.
        assert (result.returncode, result.stderr) == (0, ""), result.stdout
        return result.stdout.splitlines()

    return run_program


@pytest.mark.parametrize("protocol", ["-2", "-3"])
def test_cli_runs_a_script(run, client, protocol):
    # A new cluster's first answer takes over half a second, which redis-cli would remark on.
    assert client.dbsize() == 0
    script = "PING\nSET jam plum\nGET jam\nGET tea\nINCR jars\n"
    replies = run("redis-cli", protocol, "--no-raw", stdin=script)
    assert replies == ["PONG", "OK", '"plum"', "(nil)", "(integer) 1"]


def test_cli_scans(run, client):
    jars = [f"jar:{i}" for i in range(100)]
    client.mset(dict.fromkeys([*jars, "tin"], "full"))
    assert set(run("redis-cli", "--scan", "--pattern", "jar:*")) == set(jars)


@pytest.mark.parametrize(
    "command",
    ["*3\r\n$3\r\nSET\r\n$5\r\n{0:05}\r\n$5\r\n{0:05}\r\n", "SET {0:05} {0:05}\r\n"],
    ids=["resp", "inline"],
)
def test_cli_loads_through_a_pipe(run, client, command):
    load = "".join(command.format(i) for i in range(50_000))
    assert run("redis-cli", "--pipe", stdin=load)[-1] == "errors: 0, replies: 50000"
    assert client.dbsize() == 50_000
    assert client.get("49999") == b"49999"


@pytest.mark.parametrize("depth", ["1", "16"])
def test_benchmark_completes_and_every_increment_counts(run, client, depth):
    # A multiple of 50 connections times the depth, so that no batch overshoots the count.
    report = run("redis-benchmark", "-t", "set,get,incr,mset", "-n", "8000", "-P", depth, "--csv")
    tests = [row["test"] for row in csv.DictReader(report)]
    assert tests == ["SET", "GET", "INCR", "MSET (10 keys)"]
    assert client.get("counter:__rand_int__") == b"8000"
