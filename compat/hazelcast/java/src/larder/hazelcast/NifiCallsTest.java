package larder.hazelcast;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.MINUTES;
import static larder.harness.Eventually.assertBecomes;
import static larder.harness.Eventually.becomesTrue;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import larder.harness.Race;
import org.junit.jupiter.api.Test;

/** The calls of NiFi's HazelcastMapCacheClient, which keeps a revision in front of each value. */
class NifiCallsTest extends OnEverySetup {
    private static final long LIFETIME_MILLIS = MINUTES.toMillis(5);

    private static byte[] entry(long revision, int payload) {
        return ByteBuffer.allocate(12).putLong(revision).putInt(payload).array();
    }

    /** Fetches a count and stores the next one, as Notify does. False if it lost a race. */
    private static boolean increment(IMap<String, byte[]> map) {
        byte[] fetched = map.get("signal");
        map.lock("signal");
        try {
            if (!Arrays.equals(fetched, map.get("signal"))) {
                return false;
            }
            ByteBuffer old = ByteBuffer.wrap(fetched == null ? entry(0, 0) : fetched);
            byte[] next = entry(old.getLong() + 1, old.getInt() + 1);
            map.put("signal", next, LIFETIME_MILLIS, MILLISECONDS);
            return true;
        } finally {
            map.unlock("signal");
        }
    }

    @Test
    void duplicatesAreDetectedUntilTheLifetimeEnds() throws Exception {
        IMap<String, byte[]> map = map();
        assertNull(map.putIfAbsent("seen", entry(1, 1), LIFETIME_MILLIS, MILLISECONDS));
        assertArrayEquals(entry(1, 1), map.putIfAbsent("seen", entry(1, 2), 1, MILLISECONDS));
        assertNull(map.put("for ever", entry(1, 3), 0, MILLISECONDS));
        assertNull(map.putIfAbsent("brief", entry(1, 4), 1000, MILLISECONDS));
        assertBecomes(false, () -> map.containsKey("brief"));
        assertEquals(Set.of("seen", "for ever"), theirs().keySet());
        assertArrayEquals(entry(1, 1), map.remove("seen"));
    }

    @Test
    void racingReplacementsLoseNoSignal() throws Exception {
        List<IMap<String, byte[]>> maps = List.of(map(), theirs());
        Race.run(4, 8, (racer, round) -> {
            assertTrue(becomesTrue(() -> increment(maps.get(racer % 2))));
            return null;
        });
        assertArrayEquals(entry(32, 32), maps.get(0).get("signal"));
    }

    @Test
    @LarderOnly
    void itsOwnClusterNameIsAccepted() throws Exception {
        HazelcastInstance nifi = Shared.grid(setup)
                .connect(setup.routing, 0, config -> config.setClusterName("nifi"));
        nifi.getMap(name).set("jam", "plum");
        assertEquals("plum", map().get("jam"));
        nifi.shutdown();
    }
}
