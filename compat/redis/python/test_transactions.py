"""redis-py: pipelines, MULTI and WATCH."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import redis


def test_a_pipeline_is_answered_in_order(client):
    pipeline = client.pipeline(transaction=False)
    for _ in range(5000):
        pipeline.incr("jars").get("jars")
    replies = pipeline.execute()
    assert replies[0::2] == list(range(1, 5001))
    assert replies[1::2] == [b"%d" % count for count in range(1, 5001)]


def test_a_command_that_fails_does_not_undo_its_transaction(client):
    transaction = client.pipeline().set("jam", "plum").incr("jam").get("jam")
    stored, error, value = transaction.execute(raise_on_error=False)
    assert (stored, value) == (True, b"plum")
    assert isinstance(error, redis.ResponseError)


def test_a_command_that_cannot_be_queued_cancels_its_transaction(client):
    transaction = client.pipeline().set("jam", "plum").execute_command("PICKLE")
    with pytest.raises(redis.ResponseError, match="unknown command"):
        transaction.execute()
    assert client.get("jam") is None


def test_a_watched_key_that_came_and_went_aborts(client):
    with client.pipeline() as transaction:
        transaction.watch("jam")
        client.set("jam", "plum")
        client.delete("jam")
        transaction.multi()
        transaction.set("jam", "fig")
        with pytest.raises(redis.WatchError):
            transaction.execute()
    assert client.get("jam") is None


def test_racing_transfers_lose_nothing_and_are_never_seen_half_done(client):
    client.mset({"cellar": 400, "kitchen": 0})

    def move_a_jar(transaction):
        cellar, kitchen = map(int, transaction.mget("cellar", "kitchen"))
        assert cellar + kitchen == 400
        transaction.multi()
        transaction.set("cellar", cellar - 1).set("kitchen", kitchen + 1)

    with ThreadPoolExecutor(4) as threads:
        moves = [threads.submit(client.transaction, move_a_jar, "cellar") for _ in range(400)]
    assert all(move.result() == [True, True] for move in moves)
    assert client.mget("cellar", "kitchen") == [b"0", b"400"]
