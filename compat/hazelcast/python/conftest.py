"""Tests that kill nothing share their members and clients, and run once in each setup."""

import contextlib

import pytest

import members
from support import connected

SETUPS = {"one": (1, True), "three": (3, True), "one-of-three": (3, False)}


@pytest.fixture(scope="session")
def shared_members():
    with members.running(1) as one, members.running(3) as three:
        yield {1: one, 3: three}


@pytest.fixture(scope="session", params=SETUPS)
def clients(request, shared_members):
    """Two clients. With single-member routing, each is on a member of its own."""
    count, smart = SETUPS[request.param]
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(connected(shared_members[count], smart, n)) for n in (1, 2)]


@pytest.fixture
def client(clients):
    return clients[0]


@pytest.fixture
def other(clients):
    return clients[1]


@pytest.fixture
def name(request):
    return request.node.name


@pytest.fixture
def mine(client, name):
    return client.get_map(name).blocking()


@pytest.fixture
def theirs(other, name):
    """The same map, through the other client."""
    return other.get_map(name).blocking()
