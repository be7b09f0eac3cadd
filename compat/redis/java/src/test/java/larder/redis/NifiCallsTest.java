package larder.redis;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.IntStream;
import larder.harness.Larder;
import larder.harness.Race;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

class NifiCallsTest {
    private static final int RACERS = 4;
    private static final int ROUNDS = 300;

    @RegisterExtension
    final Larder larder = new Larder();

    private NifiCalls cache;
    /** The same service with its optional settings, which add SELECT and EXPIRE. */
    private NifiCalls expiring;

    @BeforeEach
    void connect() {
        cache = new NifiCalls(larder.port("redis"), 0, NifiCalls.FOR_EVER);
        expiring = new NifiCalls(larder.port("redis"), 3, 1000);
    }

    @AfterEach
    void disconnect() {
        cache.close();
        expiring.close();
    }

    @Test
    void entriesArePutReadAndRemoved() {
        cache.put("jam", "plum");
        cache.putAll(Map.of("tea", "green", "rice", ""));
        assertFalse(cache.putIfAbsent("rice", "brown"));
        assertEquals("plum", cache.get("jam"));
        assertEquals(NifiCalls.FOR_EVER, cache.secondsLeft("jam"));
        assertTrue(cache.containsKey("tea"));
        assertTrue(cache.remove("tea"));
        assertFalse(cache.containsKey("tea"));
    }

    @Test
    void everyWayOfWritingSetsTheTimeToLive() {
        expiring.put("put", "1");
        expiring.putAll(Map.of("putAll", "1"));
        expiring.putIfAbsent("putIfAbsent", "1");
        expiring.getAndPutIfAbsent("getAndPutIfAbsent", "1");
        expiring.replace("replace", null, "1");
        for (String key : List.of("put", "putAll", "putIfAbsent", "getAndPutIfAbsent", "replace")) {
            assertEquals(950, expiring.secondsLeft(key), 50, key);
            assertFalse(cache.containsKey(key), key + " reached another database");
        }
    }

    @Test
    void aFailedComparisonChangesNothing() {
        assertTrue(cache.replace("jam", null, "plum"));
        assertFalse(cache.replace("jam", null, "fig"));
        assertFalse(cache.replace("jam", "quince", "fig"));
        assertEquals("plum", cache.get("jam"));
    }

    @Test
    void ofRacingPutsIfAbsentExactlyOneStores() throws Exception {
        Race.run(RACERS, ROUNDS, (racer, round) -> cache.putIfAbsent("record " + round, ""))
                .forEach(stored -> assertEquals(1, Collections.frequency(stored, true)));
    }

    @Test
    void racingDetectorsAgreeOnTheOriginal() throws Exception {
        List<List<String>> rounds = Race.run(RACERS, ROUNDS,
                (racer, round) -> expiring.getAndPutIfAbsent("hash " + round, "node " + racer));
        for (List<String> seen : rounds) {
            String winner = "node " + seen.indexOf(null);
            assertEquals(RACERS - 1, Collections.frequency(seen, winner), seen::toString);
        }
    }

    @Test
    void noSignalIsLostWhenNotifiersRaceToCreateIt() throws Exception {
        Race.run(RACERS, ROUNDS, (racer, round) -> advance("signal " + round));
        for (int round = 0; round < ROUNDS; round++) {
            assertEquals(Integer.toString(RACERS), cache.get("signal " + round));
        }
    }

    @Test
    void racingNodesNeverShareAStateVersion() throws Exception {
        List<Integer> versions = Race.run(RACERS, ROUNDS, (racer, round) -> advance("state"))
                .stream().flatMap(List::stream).sorted().toList();
        assertEquals(IntStream.rangeClosed(1, RACERS * ROUNDS).boxed().toList(), versions);
    }

    @Test
    void componentsWithStateAreListedByPrefix() {
        List.of("nifi/components/a", "nifi/components/b", "nifi/other").forEach(this::advance);
        cache.remove("nifi/components/a");
        assertEquals(Set.of("nifi/components/b"), cache.keys("nifi/components/*"));
    }

    /** Reads, adds one and replaces. Each rival in a round can spoil only one attempt. */
    private int advance(String key) {
        for (int attempt = 0; attempt < RACERS; attempt++) {
            String seen = cache.get(key);
            int next = seen == null ? 1 : Integer.parseInt(seen) + 1;
            if (cache.replace(key, seen, Integer.toString(next))) {
                return next;
            }
        }
        throw new AssertionError("a transaction on " + key + " aborted without a rival's write");
    }
}
