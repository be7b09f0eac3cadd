"""Gives each test the real binary, with default durability and an empty data directory."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import redis

ROOT = Path(__file__).resolve().parents[3]
BINARY = os.environ.get("LARDER_BIN", ROOT / "target/release/larder")


class Larder:
    def __init__(self, data):
        self.data = data
        self.port = 0
        self.process = None

    def start(self):
        """A later start keeps the directory and the port, so that clients can carry on."""
        command = [BINARY, "serve", "--data", self.data, "--redis-port", str(self.port)]
        command += [f"--{door}-port=off" for door in ("nifi", "nifi-set", "hazelcast", "admin")]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        line = self.process.stdout.readline()
        ready = re.match(r"larder is ready:.* redis=\S+:(\d+)", line)
        assert ready, f"first line: {line!r}"
        self.port = int(ready[1])

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def client(self, **settings):
        return redis.Redis(host="127.0.0.1", port=self.port, **settings)


@pytest.fixture
def larder(tmp_path):
    server = Larder(tmp_path / "data")
    try:
        server.start()
        yield server
        assert server.process.poll() is None, "the server was not running at the end of the test"
    finally:
        server.kill()


@pytest.fixture
def client(larder):
    with larder.client() as connection:
        yield connection
