"""Members are killed, so each test has its own."""

import pytest
from hazelcast.predicate import equal

import members
from support import Jar, assert_becomes, connected, squares, warm


@pytest.mark.parametrize("smart", [True, False], ids=["smart", "single-member"])
def test_a_client_outlives_its_member(smart):
    with (
        members.running(3) as three,
        connected(three, smart, 0, redo_operation=True) as client,
        connected(three, False, 1) as bystander,
    ):
        written, locked = client.get_map("written"), client.get_map("locked").blocking()
        theirs = bystander.get_map("locked").blocking()
        for key in range(20):
            locked.lock(key)
        changed, messages = set(), set()
        locked.add_entry_listener(updated_func=lambda event: changed.add(event.key))
        client.get_topic("news").add_listener(lambda news: messages.add(news.message)).result()

        writes = []
        for key, value in squares(400).items():
            writes.append(written.set(key, value))
            if key == 200:
                writes[50].result()
                three[0].kill()
        for write in writes:
            write.result()
        assert dict(written.entry_set().result()) == squares(400)

        for key in range(20):
            assert not theirs.try_lock(key)
            locked.unlock(key)
            assert theirs.try_lock(key)

        # Events are lost until the client has registered again.
        def send_and_count():
            for key in range(20):
                theirs.set(key, key)
            bystander.get_topic("news").publish("again").result()
            return len(changed), len(messages)

        assert_becomes((20, 1), send_and_count)


@pytest.mark.larder_only
@pytest.mark.parametrize("smart", [True, False], ids=["smart", "single-member"])
def test_a_failover_leaves_no_near_cache_stale(smart):
    """This client ignores sequence numbers, so nothing but the server can repair its cache."""
    with (
        members.running(3) as three,
        connected(three, smart, 0) as client,
        connected(three, False, 1) as bystander,
    ):
        cached, writer = client.get_map("near-cached").blocking(), bystander.get_map("near-cached")
        writer.put_all(squares(300)).result()
        warm(cached, range(300))
        writes = []
        for key in range(300):
            writes.append(writer.set(key, -1))
            if key == 200:
                writes[50].result()
                three[0].kill()
        for write in writes:
            write.result()
        assert_becomes([], lambda: [key for key in range(300) if cached.get(key) != -1])


@pytest.mark.larder_only
@pytest.mark.parametrize("count", [1, 3])
def test_everything_is_there_after_every_member_is_killed(count):
    with members.running(count) as all_members, connected(all_members, True, 0) as stayer:
        with connected(all_members, True, 0) as writer:
            writer.get_map("jars").put_all({key: Jar("fig", key) for key in range(100)}).result()
        cached = stayer.get_map("near-cached").blocking()
        cached.put_all(squares(3))
        warm(cached, range(3))
        members.restart(all_members)

        with connected(all_members, True, 0) as newcomer:
            newcomer.get_map("near-cached").set(1, -1).result()
            jars = newcomer.get_map("jars").blocking()
            assert list(jars.values(equal("grams", 7))) == [Jar("fig", 7)]
            assert jars.size() == 100
        assert_becomes([0, -1, 4], lambda: [cached.get(key) for key in range(3)])
