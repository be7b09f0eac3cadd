"""Topics, the list of objects, and what is refused."""

import pytest
from hazelcast.errors import HazelcastSerializationError, UnsupportedOperationError
from hazelcast.sql import HazelcastSqlError

from support import assert_becomes


def test_subscribers_hear_two_publishers_in_one_order(clients, name):
    topics = [client.get_topic(name) for client in clients]
    first, second = [], []
    topics[0].add_listener(lambda message: first.append(message.message)).result()
    topics[1].add_listener(lambda message: second.append(message.message)).result()
    for sent in [topics[number % 2].publish(number) for number in range(100)]:
        sent.result()
    topics[0].publish_all([100, 101]).result()
    assert_becomes((102, 102), lambda: (len(first), len(second)))
    assert first == second
    assert [number for number in first if number % 2] == list(range(1, 102, 2))


def test_objects_are_listed_until_destroyed(client, other, name):
    heard = []

    def listed():
        return [each.service_name for each in client.get_distributed_objects() if each.name == name]

    def note(event):
        if event.name == name:
            heard.append(event.event_type)

    client.add_distributed_object_listener(note).result()
    theirs = other.get_map(name).blocking()
    theirs.set(1, 1)
    assert_becomes(["hz:impl:mapService"], listed)
    theirs.destroy()
    assert_becomes([], listed)
    assert_becomes(["CREATED", "DESTROYED"], lambda: heard)
    assert client.get_map(name).size().result() == 0


@pytest.mark.larder_only
def test_what_is_not_there_is_refused_by_name(client):
    for feature, call in {
        "queue": lambda: client.get_queue("x").take(),
        "list": lambda: client.get_list("x").add(1),
        "set": lambda: client.get_set("x").add(1),
        "multimap": lambda: client.get_multi_map("x").put(1, 1),
        "ringbuffer": lambda: client.get_ringbuffer("x").add(1),
    }.items():
        with pytest.raises(UnsupportedOperationError, match=f"(?i){feature}"):
            call().result()
    with pytest.raises(HazelcastSqlError, match="SQL"):
        client.sql.execute("SELECT 1").result()
    with pytest.raises(HazelcastSerializationError, match="(?i)entry processor"):
        client.get_map("x").execute_on_key(1, "any object").result()
