"""redis-py: strings, counters, expiry and the key space."""

import random
import time

import pytest
import redis


@pytest.mark.parametrize("settings", [{}, {"protocol": 2}], ids=["default", "resp2"])
def test_set_obeys_its_conditions(larder, settings):
    with larder.client(**settings) as client:
        assert client.set("jam", "plum", xx=True) is None
        assert client.set("jam", "plum", nx=True) is True
        assert client.set("jam", "fig", nx=True) is None
        assert client.set("jam", "fig", get=True) == b"plum"
        assert client.getdel("jam") == b"fig"
        assert client.get("jam") is None


def test_keys_and_values_are_any_bytes(client):
    entries = {b"": b"", b"\r\n\x00\xff": b"$-1\r\n", b"big": random.Random(1).randbytes(8 << 20)}
    client.mset(entries)
    assert client.mget([*entries, "absent"]) == [*entries.values(), None]


def test_msetnx_stores_all_or_nothing(client):
    assert client.msetnx({"jam": "plum"})
    assert not client.msetnx({"tea": "green", "jam": "fig"})
    assert client.mget("jam", "tea") == [b"plum", None]


def test_a_value_is_edited_in_place(client):
    assert client.append("jam", "plum") == 4
    assert client.append("jam", " jam") == 8
    assert client.setrange("jam", 0, "pear") == 8
    assert client.getrange("jam", 2, -3) == b"ar j"
    assert client.strlen("jam") == 8


def test_counters_count(client):
    assert client.incr("jars") == 1
    assert client.incrby("jars", 10) == 11
    assert client.decr("jars", 13) == -2
    assert client.incrbyfloat("jars", 0.5) == -1.5
    with pytest.raises(redis.ResponseError, match="not an integer"):
        client.incr("jars")


def test_an_expiry_is_set_kept_and_cleared(client):
    assert client.ttl("jam") == -2
    client.set("jam", "plum", ex=1000)
    client.set("jam", "fig", keepttl=True)
    assert 900 < client.ttl("jam") <= 1000
    assert not client.expire("jam", 10, gt=True)
    assert client.getex("jam", ex=2000) == b"fig"
    assert 1_900_000 < client.pttl("jam") <= 2_000_000
    assert client.persist("jam")
    assert client.ttl("jam") == -1


def test_an_expired_key_is_gone(client):
    client.set("milk", "fresh", px=50)
    client.set("honey", "runny")
    time.sleep(0.1)
    assert client.keys() == [b"honey"]
    assert client.get("milk") is None


def test_scan_finds_every_match_while_the_map_grows(client):
    jars = {f"jar:{i}".encode() for i in range(2000)}
    client.mset(dict.fromkeys(jars, "full"))
    found = set()
    for step, key in enumerate(client.scan_iter(match="jar:*", count=50)):
        found.add(key)
        if step % 100 == 0:
            client.mset({f"tin:{step}:{i}": "full" for i in range(200)})
    assert found == jars


def test_keys_are_copied_renamed_and_deleted(client):
    client.set("jam", "plum")
    assert client.copy("jam", "spare")
    assert client.rename("jam", "jelly")
    assert client.type("jelly") == b"string"
    assert client.exists("jam", "jelly", "spare") == 2
    assert client.delete("jam", "jelly") == 1
    assert client.unlink("spare") == 1
    assert client.dbsize() == 0


def test_databases_are_separate(larder, client):
    with larder.client(db=1) as other:
        client.set("jam", "plum")
        assert other.set("jam", "fig", nx=True)
        other.flushdb()
        assert other.get("jam") is None
    assert client.get("jam") == b"plum"


def test_values_removals_and_expiry_survive_a_crash(larder, client):
    client.mset({"jam": "plum", "tea": "green"})
    client.delete("tea")
    client.set("milk", "fresh", ex=1000)
    client.pipeline().incr("jars").incr("jars").execute()

    larder.kill()
    larder.start()

    assert client.mget("jam", "tea", "jars") == [b"plum", None, b"2"]
    assert 900 < client.ttl("milk") <= 1000
