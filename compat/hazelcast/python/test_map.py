"""Each feature of a map, once."""

import datetime
import decimal
import threading
import uuid

import pytest
from hazelcast.core import HazelcastJsonValue
from hazelcast.errors import IllegalMonitorStateError
from hazelcast.predicate import greater

from support import Jar, assert_becomes, squares, warm


def test_single_key_calls(mine, theirs):
    assert mine.put("jam", "plum") is None
    assert mine.put_if_absent("jam", "fig") == "plum"
    assert mine.replace("jam", "fig") == "plum"
    assert not mine.replace_if_same("jam", "plum", "sloe")
    assert mine.replace_if_same("jam", "fig", "sloe")
    assert theirs.get("jam") == theirs.get_entry_view("jam").value == "sloe"
    assert not mine.remove_if_same("jam", "fig")
    assert mine.remove("jam") == "sloe"
    mine.set("jam", "pear")
    assert mine.evict("jam")
    mine.put_transient("jam", "pear")
    assert theirs.contains_key("jam")
    mine.delete("jam")
    assert theirs.is_empty()


def test_bulk_calls(mine, theirs):
    mine.put_all(squares(300))
    assert theirs.size() == 300
    assert theirs.get_all(list(range(310))) == dict(theirs.entry_set()) == squares(300)
    assert sorted(theirs.key_set()) == list(range(300))
    assert sorted(theirs.values()) == list(squares(300).values())
    assert theirs.contains_value(49)
    theirs.clear()
    assert mine.size() == 0


def test_types_come_back_as_they_were(mine, theirs):
    samples = [True, 42, 4.2, "größe", bytearray(b"\0\xff"), [4, "2"], uuid.UUID(int=42)]
    samples += [decimal.Decimal("4.20"), datetime.date(2042, 4, 2), {"pickled": 42}, Jar("fig", 1)]
    samples += [HazelcastJsonValue('{ "spaces" : 42 }')]
    for sample in samples:
        mine.set(sample, sample)
    assert [theirs.get(sample) for sample in samples] == samples


def test_entries_expire_unread(mine):
    expired = {}
    mine.add_entry_listener(True, expired_func=lambda e: expired.update({e.key: e.old_value}))
    mine.set("ttl", 1, ttl=1)
    mine.put("idle", 2, max_idle=1)
    mine.set("later", 3)
    mine.set_ttl("later", 1)
    mine.set("kept", 4)
    assert_becomes({"ttl": 1, "idle": 2, "later": 3}, lambda: expired)
    assert list(mine.key_set()) == ["kept"]


def test_a_lock_holds_other_writers_back(mine, theirs, other, name):
    mine.lock("jam")
    mine.lock("jam")
    assert theirs.is_locked("jam")
    assert not theirs.try_lock("jam", timeout=0.05)
    assert not theirs.try_put("jam", "fig")
    with pytest.raises(IllegalMonitorStateError):
        theirs.unlock("jam")
    waiting = other.get_map(name).put("jam", "fig")
    mine.unlock("jam")
    mine.set("jam", "plum")
    mine.unlock("jam")
    assert waiting.result() == "plum"


def test_a_lock_belongs_to_a_thread(mine):
    mine.lock("jam")
    results = []
    thread = threading.Thread(target=lambda: results.append(mine.try_lock("jam")))
    thread.start()
    thread.join()
    assert results == [False]


def test_listeners(mine, theirs):
    heard, large, cleared = [], [], []

    def note(event):
        heard.append((event.old_value, event.value))

    mine.add_entry_listener(True, key="k", added_func=note, updated_func=note, removed_func=note)
    mine.add_entry_listener(predicate=greater("this", 5), added_func=lambda e: large.append(e.key))
    mine.add_entry_listener(clear_all_func=lambda e: cleared.append(e.number_of_affected_entries))
    theirs.set("k", 1)
    theirs.set("k", 2)
    theirs.remove("k")
    theirs.put_all({"small": 1, "large": 9})
    theirs.clear()
    assert_becomes([(None, 1), (1, 2), (2, None)], lambda: heard)
    assert_becomes((["large"], [2]), lambda: (large, cleared))


def test_a_near_cache_follows_writes_expiry_and_clear(clients):
    cached, writer = (each.get_map("near-cached").blocking() for each in clients)
    writer.put_all(squares(4))
    warm(cached, range(4))
    writer.set(0, -1)
    writer.delete(1)
    writer.set(2, -1, ttl=1)
    assert_becomes([-1, None, None, 9], lambda: [cached.get(key) for key in range(4)])
    writer.clear()
    assert_becomes(None, lambda: cached.get(3))
