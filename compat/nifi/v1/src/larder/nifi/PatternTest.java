package larder.nifi;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.io.IOException;
import java.util.Map;
import java.util.Set;
import org.apache.nifi.distributed.cache.client.AtomicDistributedMapCacheClient;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** The two calls that NiFi 2 dropped. */
class PatternTest extends Flow {
    private static final Map<String, String> ENTRIES =
            Map.of("jar.1", "plum", "jar.22", "fig", "jar.x", "quince", "ajar.1", "door");

    private AtomicDistributedMapCacheClient<Long> map;

    @BeforeEach
    void fill() throws Exception {
        map = mapClient();
        map.putAll(ENTRIES, TO_BYTES, TO_BYTES);
    }

    @Test
    void removeByPatternMatchesWholeKeys() throws IOException {
        assertEquals(2, map.removeByPattern("jar\\.\\d+"));
        assertEquals(Set.of("jar.x", "ajar.1"), map.keySet(TO_TEXT));
    }

    @Test
    void everyAlternativeMustMatchAWholeKey() throws IOException {
        assertEquals(1, map.removeByPattern("jar|jar.1"));
        assertEquals(Set.of("jar.22", "jar.x", "ajar.1"), map.keySet(TO_TEXT));
    }

    @Test
    void removeByPatternAndGetReturnsWhatItRemoved() throws IOException {
        assertEquals(Map.of("jar.1", "plum", "ajar.1", "door"),
                map.removeByPatternAndGet(".*1", TO_TEXT, TO_TEXT));
        assertEquals(Set.of("jar.22", "jar.x"), map.keySet(TO_TEXT));
    }

    @Test
    void aPatternThatMatchesNothingRemovesNothing() throws IOException {
        assertEquals(0, map.removeByPattern("tin.*"));
        assertEquals(Map.of(), map.removeByPatternAndGet("tin.*", TO_TEXT, TO_TEXT));
        assertEquals(ENTRIES.keySet(), map.keySet(TO_TEXT));
    }
}
