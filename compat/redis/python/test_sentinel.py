"""redis-py's Sentinel support, given every member of a cluster."""

import contextlib
import os
import re
import socket
import subprocess

import pytest
from redis.backoff import ConstantBackoff
from redis.retry import Retry
from redis.sentinel import Sentinel

from conftest import BINARY

pytestmark = pytest.mark.skipif("MEMBER_BIN" in os.environ, reason="it makes its own cluster")


@pytest.fixture
def members(tmp_path):
    """Three running members, by their Redis ports."""
    with contextlib.ExitStack() as cleanup:
        # A port that is bound but not listening is kept for its member.
        holders = [cleanup.enter_context(socket.socket()) for _ in range(3)]
        for holder in holders:
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind(("127.0.0.1", 0))
        ports = [holder.getsockname()[1] for holder in holders]
        peers = ",".join(f"127.0.0.1:{port}" for port in ports)
        processes = []
        for port in ports:
            command = [BINARY, "serve", "--data", tmp_path / str(port), "--members", peers]
            command += [f"--peer-port={port}", "--redis-port=0"]
            command += [f"--{door}-port=off" for door in ("nifi", "nifi-set", "hazelcast", "admin")]
            process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
            processes.append(cleanup.enter_context(process))
            cleanup.callback(process.kill)
        yield {int(re.search(r"redis=\S+:(\d+)", it.stdout.readline())[1]): it for it in processes}


def test_a_client_of_every_member_outlives_the_master(members):
    addresses = [("127.0.0.1", port) for port in members]
    sentinel = Sentinel(addresses, sentinel_kwargs={"retry": Retry(ConstantBackoff(0), 0)})
    with sentinel.master_for("mymaster", retry=Retry(ConstantBackoff(0.1), 100)) as client:
        assert client.set("jam", "plum")
        _, first = sentinel.discover_master("mymaster")
        master = members.pop(first)
        master.kill()
        # If it died during a command, redis-py would retry at its address without asking again.
        master.wait()

        assert client.set("jam", "quince", get=True) == b"plum"
        assert sentinel.discover_master("mymaster")[1] in members
