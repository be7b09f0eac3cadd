"""Starts one member or several, with default durability, empty directories and free ports.

The Node.js tests run this file with the number of members. It prints their addresses on one line,
and answers each line of input, `kill NUMBER` or `restart`, with another. They end with the input.
"""

import contextlib
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SUITE = Path(__file__).resolve().parents[1]
BINARY = os.environ.get("LARDER_BIN", SUITE.parents[1] / "target/release/larder")


class Member:
    def __init__(self, flags):
        self.flags = flags
        self.ports = {"hazelcast": "0", "admin": "0"}
        self.process = None

    @property
    def address(self):
        return f"127.0.0.1:{self.ports['hazelcast']}"

    def launch(self):
        """A later start keeps the directory and the ports, so that clients can carry on."""
        command = [BINARY, "serve", f"--config={SUITE / 'maps.toml'}", "--log-level=error"]
        command += [f"--{name}-port=off" for name in ("nifi", "nifi-set", "redis")]
        command += [f"--{name}-port={port}" for name, port in self.ports.items()]
        self.process = subprocess.Popen(command + self.flags, stdout=subprocess.PIPE, text=True)

    def await_ready(self):
        line = self.process.stdout.readline()
        assert line.startswith("larder is ready:"), f"first line: {line!r}"
        self.ports = dict(re.findall(r"(hazelcast|admin)=\S+:(\d+)", line))

    def kill(self):
        """Fails if the member had ended by itself."""
        process, self.process = self.process, None
        if process:
            status = process.poll()
            process.kill()
            process.communicate()
            assert status is None, f"a member ended by itself, with status {status}"


@contextlib.contextmanager
def running(count):
    with contextlib.ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory(prefix="larder-compat-"))
        if count == 1:
            flags = [["--peer-port=off"]]
        else:
            ports = [reserve_port(stack) for _ in range(count)]
            founders = "--members=" + ",".join(f"127.0.0.1:{port}" for port in ports)
            flags = [[founders, f"--peer-port={port}"] for port in ports]
        members = [Member([f"--data={home}/{number}", *own]) for number, own in enumerate(flags)]
        for member in members:
            stack.callback(member.kill)
        restart(members)
        yield members


def restart(members):
    """Kills those that run, starts all, and waits until each has its copies."""
    for step in (Member.kill, Member.launch, Member.await_ready):
        for member in members:
            step(member)
    status = [BINARY, "status", "--json", f"--admin-port={members[0].ports['admin']}"]
    while len(members) > 1 and subprocess.run(status, capture_output=True).returncode != 0:
        time.sleep(0.1)


def reserve_port(stack):
    """A port that is bound but not listening is kept for its member, and refuses connections."""
    holder = stack.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]


if __name__ == "__main__":
    with running(int(sys.argv[1])) as members:
        print(*(member.address for member in members), flush=True)
        for line in sys.stdin:
            match line.split():
                case ["kill", number]:
                    members[int(number)].kill()
                case ["restart"]:
                    restart(members)
                case _:
                    sys.exit(f"unknown command {line!r}")
            print("done", flush=True)
