package larder.hazelcast;

import static java.util.concurrent.TimeUnit.HOURS;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.MINUTES;
import static java.util.concurrent.TimeUnit.SECONDS;
import static larder.harness.Eventually.assertBecomes;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.hazelcast.map.IMap;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;
import larder.harness.Race;
import org.junit.jupiter.api.Test;

/** Locks on a map's keys, which belong to one thread of one client. */
class LockTest extends OnEverySetup {
    @Test
    void aLockIsReentrantAndNeedsNoEntry() {
        IMap<String, String> map = map();
        map.lock("jam");
        assertTrue(map.tryLock("jam"));
        assertEquals(0, map.size());
        assertEquals(Set.of(), map.keySet());
        map.unlock("jam");
        assertTrue(theirs().isLocked("jam"));
        map.unlock("jam");
        assertFalse(theirs().isLocked("jam"));
        assertThrows(IllegalMonitorStateException.class, () -> map.unlock("jam"));
    }

    @Test
    void neitherAnotherClientNorAnotherThreadOwnsIt() throws Exception {
        map().lock("jam");
        assertFalse(theirs().tryLock("jam"));
        assertThrows(IllegalMonitorStateException.class, () -> theirs().unlock("jam"));
        assertFalse(new Background<>(() -> map().tryLock("jam")).result());
        assertTrue(other.getMap(name + "-another").tryLock("jam"));
        theirs().forceUnlock("jam");
        assertTrue(theirs().tryLock("jam"));
    }

    @Test
    void writesWaitForTheLockAndReadsDoNot() throws Exception {
        IMap<String, String> map = map();
        IMap<String, String> theirs = theirs();
        Map<String, Consumer<String>> writes = Map.of(
                "put", key -> theirs.put(key, "new"),
                "set", key -> theirs.set(key, "new"),
                "putTransient", key -> theirs.putTransient(key, "new", 0, SECONDS),
                "putIfAbsent", key -> theirs.putIfAbsent(key, "new"),
                "replace", key -> theirs.replace(key, "own", "new"),
                "remove", theirs::remove,
                "removeIfSame", key -> theirs.remove(key, "own"),
                "delete", theirs::delete,
                "evict", theirs::evict,
                "setTtl", key -> theirs.setTtl(key, 1, HOURS));
        Map<String, Background<Object>> waiting = new HashMap<>();
        writes.forEach((key, write) -> {
            map.lock(key);
            waiting.put(key, Background.run(() -> write.accept(key)));
        });
        waiting.get("put").assertWaiting();
        for (String key : writes.keySet()) {
            map.set(key, "own");
            assertEquals("own", theirs.get(key));
            assertFalse(waiting.get(key).isDone(), key);
            map.unlock(key);
            waiting.get(key).result();
        }
        assertEquals(Map.of("put", "new", "set", "new", "putTransient", "new", "replace", "new",
                "putIfAbsent", "own", "setTtl", "own"), Map.copyOf(map));
    }

    @Test
    void triesGiveUpAfterTheirTimeout() throws Exception {
        map().set("jam", "plum");
        map().lock("jam");
        long start = System.nanoTime();
        assertFalse(theirs().tryLock("jam", 200, MILLISECONDS));
        assertFalse(theirs().tryPut("jam", "fig", 200, MILLISECONDS));
        assertFalse(theirs().tryRemove("jam", 200, MILLISECONDS));
        assertTrue(System.nanoTime() - start > MILLISECONDS.toNanos(550), "gave up early");
        assertEquals("plum", map().get("jam"));

        var patient = new Background<>(() -> theirs().tryPut("jam", "fig", 1, MINUTES));
        patient.assertWaiting();
        map().unlock("jam");
        assertTrue(patient.result());
        assertFalse(map().isLocked("jam"), "an abandoned tryLock took the lock");
        assertTrue(theirs().tryRemove("jam", 0, SECONDS));
        assertFalse(theirs().tryRemove("jam", 0, SECONDS));
    }

    @Test
    void aLeaseEndsEveryHoldAndWakesAWaiter() throws Exception {
        long start = System.nanoTime();
        map().lock("jam");
        map().lock("jam", 1, SECONDS);
        assertTrue(theirs().tryLock("jam", 20, SECONDS));
        assertTrue(System.nanoTime() - start > MILLISECONDS.toNanos(900), "the lease ended early");
        assertThrows(IllegalMonitorStateException.class, () -> map().unlock("jam"));
    }

    @Test
    void bulkCallsDoNotWait() {
        IMap<Integer, Integer> map = map();
        map.lock(3);
        theirs().putAll(squares(10));
        theirs().clear();
        assertEquals(Map.of(3, 9), Map.copyOf(map));
        map.putAll(squares(10));
        map.evictAll();
        assertEquals(Map.of(3, 9), Map.copyOf(map));
        assertTrue(map.isLocked(3));
    }

    @Test
    void aLockOutlivesItsEntry() {
        map().set("jam", "plum");
        map().lock("jam");
        map().remove("jam");
        assertFalse(theirs().tryLock("jam"));
    }

    @Test
    void aLockedEntryDoesNotExpire() throws Exception {
        IMap<String, String> map = map();
        map.lock("jam");
        map.set("jam", "plum", 1, SECONDS);
        Thread.sleep(1300);
        assertEquals("plum", theirs().get("jam"));
        map.unlock("jam");
        assertBecomes(null, () -> map.get("jam"));
    }

    @Test
    void aLockKeepsRacersApart() throws Exception {
        List<IMap<String, Integer>> maps = List.of(map(), theirs());
        map().set("count", 0);
        Race.run(4, 15, (racer, round) -> {
            IMap<String, Integer> map = maps.get(racer % 2);
            map.lock("count");
            // putAll ignores locks, so only the exclusion itself protects the count.
            map.putAll(Map.of("count", map.get("count") + 1));
            map.unlock("count");
            return null;
        });
        assertEquals(60, map().get("count"));
    }
}
