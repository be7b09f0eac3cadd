"""The five CP types. A real member has them only up to 5.4, and never keeps them on disk."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hazelcast import errors

import members
from support import assert_becomes, connected

pytestmark = pytest.mark.larder_only

HOLDER = """
import hazelcast, sys, time
client = hazelcast.HazelcastClient(cluster_members=sys.argv[1:])
client.cp_subsystem.get_semaphore("seats").blocking().acquire()
print(client.cp_subsystem.get_lock("door").blocking().lock(), flush=True)
time.sleep(600)
"""


def both(clients, kind, name):
    return [getattr(client.cp_subsystem, f"get_{kind}")(name).blocking() for client in clients]


def survey(member):
    command = [members.BINARY, "objects", "--json", f"--admin-port={member.ports['admin']}"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def leader_among(three):
    """Founders are numbered in the order of their peer addresses."""
    in_order = sorted(three, key=lambda member: member.flags[-1])
    return in_order[survey(three[0])["leader"]]


def test_atomic_long(clients, name):
    mine, theirs = both(clients, "atomic_long", name)
    assert (mine.increment_and_get(), theirs.get_and_add(4), mine.get()) == (1, 1, 5)
    assert (theirs.compare_and_set(4, 9), theirs.compare_and_set(5, 9)) == (False, True)
    assert mine.get_and_set(-1) == 9
    with pytest.raises(errors.UnsupportedOperationError, match="incrementAndGet"):
        mine.alter("a function")
    assert both(clients, "atomic_long", f"{name}@other")[0].get() == 0
    assert both(clients, "atomic_long", f"{name}@Default")[0].get() == -1
    mine.destroy()
    with pytest.raises(errors.DistributedObjectDestroyedError):
        theirs.get()


def test_atomic_reference(clients, name):
    mine, theirs = both(clients, "atomic_reference", name)
    assert mine.is_none()
    assert (mine.compare_and_set("jam", 1), mine.compare_and_set(None, "jam")) == (False, True)
    assert theirs.contains("jam")
    assert theirs.get_and_set(2.5) == "jam"
    mine.set([1, 2])
    assert theirs.get() == [1, 2]
    with pytest.raises(errors.UnsupportedOperationError, match="compareAndSet"):
        mine.apply("a function")
    mine.clear()
    assert theirs.get() is None


def test_fenced_lock(clients, name):
    mine, theirs = both(clients, "lock", name)
    fence = mine.lock()
    assert (mine.lock(), mine.get_lock_count(), theirs.is_locked()) == (fence, 2, True)
    assert (theirs.try_lock(), theirs.try_lock(0.1)) == (0, 0)
    with pytest.raises(errors.IllegalMonitorStateError):
        theirs.unlock()
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(theirs.lock)
        mine.unlock()
        assert mine.is_locked_by_current_thread()
        assert not waiting.done()
        mine.unlock()
        assert waiting.result() > fence
        thread.submit(theirs.unlock).result()
    assert not mine.is_locked()


def test_semaphore(clients, name):
    mine, theirs = both(clients, "semaphore", name)
    assert (mine.init(3), theirs.init(9)) == (True, False)
    mine.acquire(2)
    assert (theirs.try_acquire(2, 0.1), theirs.drain_permits()) == (False, 1)
    with pytest.raises(errors.IllegalStateError):
        theirs.release(2)
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(theirs.acquire, 2)
        mine.release(2)
        waiting.result()
    mine.increase_permits(5)
    mine.reduce_permits(1)
    assert theirs.available_permits() == 4


def test_count_down_latch(clients, name):
    mine, theirs = both(clients, "count_down_latch", name)
    assert (mine.try_set_count(2), theirs.try_set_count(5)) == (True, False)
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(theirs.await_latch, 60)
        mine.count_down()
        assert (mine.await_latch(0.1), theirs.get_count()) == (False, 1)
        mine.count_down()
        assert waiting.result()


def test_a_dead_holder_loses_its_lock_and_permits_unless_they_are_the_jdks(monkeypatch):
    monkeypatch.setitem(os.environ, "LARDER_SESSION_TTL", "2s")
    monkeypatch.setitem(os.environ, "LARDER_JDK_SEMAPHORES", "jdk-*")
    with members.running(1) as one, connected(one, True, 0) as client:
        objects = client.cp_subsystem
        unowned, seats = (objects.get_semaphore(it).blocking() for it in ("jdk-seats", "seats"))
        unowned.release(2)
        assert (unowned.try_acquire(), unowned.available_permits()) == (True, 1)
        seats.init(1)
        door = objects.get_lock("door").blocking()
        command = [sys.executable, "-c", HOLDER, one[0].address]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as holder:
            try:
                fence = int(holder.stdout.readline())
                assert door.try_lock(3) == 0, "heartbeats keep it beyond its lifetime"
            finally:
                holder.kill()
        assert door.try_lock(4) > fence
        assert seats.available_permits() == 1


def test_no_number_comes_twice_and_a_lock_holds_through_a_leaders_death():
    with members.running(3) as three, connected(three, True, 0) as client:
        tickets = client.cp_subsystem.get_atomic_long("tickets")
        door = client.cp_subsystem.get_lock("door").blocking()
        fence, leader, numbers = door.lock(), leader_among(three), []
        for burst in range(6):
            draws = [tickets.increment_and_get() for _ in range(100)]
            if burst == 2:
                leader.kill()
            numbers += [draw.result() for draw in draws if not draw.exception()]
        assert len(set(numbers)) == len(numbers) >= 400
        assert max(numbers) <= tickets.get().result() <= 600
        assert door.lock() == fence


@pytest.mark.parametrize("count", [1, 3])
def test_the_same_objects_work_after_every_member_was_killed(count):
    with members.running(count) as all_of_them, connected(all_of_them, True, 0) as client:
        kinds = ("atomic_long", "atomic_reference", "lock", "semaphore", "count_down_latch")
        tickets, note, door, seats, gate = (both([client], kind, "it")[0] for kind in kinds)
        tickets.set(41)
        note.set("jam")
        fence = door.lock()
        seats.init(3)
        seats.acquire()
        gate.try_set_count(1)
        members.restart(all_of_them)
        assert_becomes(2, seats.available_permits)
        assert (tickets.get(), note.get(), gate.get_count()) == (41, "jam", 1)
        assert door.is_locked_by_current_thread()
        door.unlock()
        seats.release()
        assert door.lock() > fence
