"""redis-py: publish and subscribe."""

import pytest


@pytest.fixture(params=[{}, {"protocol": 2}], ids=["default", "resp2"])
def subscriber(request, larder):
    with larder.client(**request.param) as client, client.pubsub() as pubsub:
        yield pubsub


def receive(subscriber):
    message = subscriber.get_message(timeout=10)
    assert message, "nothing arrived"
    return message["type"], message["channel"], message["data"]


def test_messages_arrive_in_order_until_unsubscribed(client, subscriber):
    subscriber.subscribe("orders")
    assert receive(subscriber) == ("subscribe", b"orders", 1)

    for i in range(100):
        assert client.publish("orders", i) == 1
    for i in range(100):
        assert receive(subscriber) == ("message", b"orders", b"%d" % i)

    subscriber.unsubscribe("orders")
    assert receive(subscriber) == ("unsubscribe", b"orders", 0)
    assert client.publish("orders", "late") == 0


def test_a_pattern_hears_only_the_channels_it_matches(client, subscriber):
    subscriber.psubscribe("shelf.[ab]*")
    assert receive(subscriber) == ("psubscribe", b"shelf.[ab]*", 1)

    assert client.publish("shelf.c1", "tea") == 0
    assert client.publish("shelf.b2", "jam") == 1
    assert receive(subscriber) == ("pmessage", b"shelf.b2", b"jam")
