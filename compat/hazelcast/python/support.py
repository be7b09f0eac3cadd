"""Clients, a Compact type, and a way to wait."""

import contextlib
import time
from dataclasses import dataclass

import hazelcast
from hazelcast.serialization.api import CompactSerializer

PATIENCE_SECONDS = 20


@dataclass(frozen=True)
class Jar:
    fruit: str
    grams: int


class JarSerializer(CompactSerializer):
    def read(self, reader):
        return Jar(reader.read_string("fruit"), reader.read_int32("grams"))

    def write(self, writer, jar):
        writer.write_string("fruit", jar.fruit)
        writer.write_int32("grams", jar.grams)

    def get_type_name(self):
        return "jar"

    def get_class(self):
        return Jar


@contextlib.contextmanager
def connected(members, smart, first, **settings):
    """A client that tries the members in turn, from the one with that number."""
    addresses = [member.address for member in members]
    client = hazelcast.HazelcastClient(
        cluster_members=addresses[first:] + addresses[:first],
        shuffle_member_list=False,
        smart_routing=smart,
        near_caches={"near-cached": {}},
        compact_serializers=[JarSerializer()],
        **settings,
    )
    try:
        yield client
    finally:
        client.shutdown()


def assert_becomes(expected, read):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (actual := read()) != expected:
        assert time.monotonic() < deadline, f"{actual!r} never became {expected!r}"
        time.sleep(0.02)


def squares(count):
    return {number: number * number for number in range(count)}


def warm(near_cached, keys):
    """Reads until the near cache answers for every key, so that only an invalidation can help."""

    def hits_of_a_round():
        # The client has no public way to its near cache's counts.
        statistics = near_cached._wrapped._near_cache.get_statistics
        before = statistics()["hits"]
        for key in keys:
            near_cached.get(key)
        return statistics()["hits"] - before

    assert_becomes(len(keys), hits_of_a_round)
