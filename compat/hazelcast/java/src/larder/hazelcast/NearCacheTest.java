package larder.hazelcast;

import static com.hazelcast.query.Predicates.equal;
import static java.util.concurrent.TimeUnit.SECONDS;
import static larder.harness.Eventually.assertBecomes;
import static larder.harness.Eventually.becomesTrue;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.hazelcast.map.IMap;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** One client reads through its near cache while the other writes. */
class NearCacheTest extends OnEverySetup {
    private IMap<Integer, Integer> cached;
    private IMap<Integer, Integer> writer;

    @BeforeEach
    void openMaps() {
        cached = client.getMap("near-" + name);
        writer = other.getMap("near-" + name);
    }

    /** Reads until the near cache answers for every key, so that only an invalidation can help. */
    static void warm(IMap<Integer, Integer> map, Set<Integer> keys) throws InterruptedException {
        assertTrue(becomesTrue(() -> {
            long before = map.getLocalMapStats().getNearCacheStats().getHits();
            map.getAll(keys);
            return map.getLocalMapStats().getNearCacheStats().getHits() - before == keys.size();
        }), "the near cache does not hold what was read");
    }

    /** Not getAll, which asks the server for every key as soon as one is not cached. */
    private Map<Integer, Integer> read(Set<Integer> keys) {
        Map<Integer, Integer> found = new HashMap<>();
        keys.forEach(key -> found.compute(key, (same, none) -> cached.get(key)));
        return found;
    }

    @Test
    void everyKindOfWriteInvalidates() throws Exception {
        Set<Integer> keys = squares(12).keySet();
        writer.putAll(squares(12));
        warm(cached, keys);
        writer.put(0, -1);
        writer.set(1, -1);
        writer.replace(2, -1);
        writer.replace(3, 9, -1);
        writer.putAll(Map.of(4, -1));
        writer.tryPut(5, -1, 0, SECONDS);
        writer.remove(6);
        writer.remove(7, 49);
        writer.delete(8);
        writer.evict(9);
        writer.removeAll(equal("__key", 10));
        assertBecomes(Map.of(0, -1, 1, -1, 2, -1, 3, -1, 4, -1, 5, -1, 11, 121),
                () -> read(keys));
    }

    @Test
    void aCachedAbsenceIsInvalidated() throws Exception {
        assertNull(cached.get(1));
        assertNull(cached.get(1));
        writer.putIfAbsent(1, 1);
        assertBecomes(1, () -> cached.get(1));
    }

    @Test
    void emptyingTheMapInvalidatesEverything() throws Exception {
        Set<Integer> keys = squares(50).keySet();
        for (Runnable empty : List.<Runnable>of(writer::clear, writer::evictAll)) {
            writer.putAll(squares(50));
            assertBecomes(squares(50), () -> read(keys));
            warm(cached, keys);
            empty.run();
            assertBecomes(Map.of(), () -> read(keys));
        }
    }

    @Test
    void anExpiryInvalidatesEvenTheWritersCache() throws Exception {
        writer.set(1, 1, 4, SECONDS);
        cached.set(2, 2, 4, SECONDS);
        cached.set(3, 3, 0, SECONDS, 4, SECONDS);
        warm(cached, Set.of(1, 2, 3));
        assertBecomes(Map.of(), () -> read(Set.of(1, 2, 3)));
    }

    @Test
    void aWriteLeavesOtherKeysCached() throws Exception {
        cached.putAll(squares(2));
        warm(cached, Set.of(0, 1));
        writer.set(0, -1);
        assertBecomes(-1, () -> cached.get(0));
        assertEquals(2, cached.getLocalMapStats().getNearCacheStats().getOwnedEntryCount());
    }
}
