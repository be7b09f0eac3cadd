package larder.nifi;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTimeout;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.time.Duration;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import org.apache.nifi.distributed.cache.client.AtomicDistributedMapCacheClient;
import org.apache.nifi.distributed.cache.client.Deserializer;
import org.apache.nifi.distributed.cache.client.Serializer;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

class MapClientTest extends Flow {
    private static final Serializer<byte[]> RAW_OUT = (bytes, out) -> out.write(bytes);
    private static final Deserializer<byte[]> RAW_IN = bytes -> bytes;

    private AtomicDistributedMapCacheClient<Long> map;

    @BeforeEach
    void connect() throws Exception {
        map = mapClient();
    }

    @Test
    void putOverwrites() throws IOException {
        assertNull(map.get("jam", TO_BYTES, TO_TEXT));
        map.put("jam", "plum", TO_BYTES, TO_BYTES);
        map.put("jam", "fig", TO_BYTES, TO_BYTES);
        assertEquals("fig", map.get("jam", TO_BYTES, TO_TEXT));
    }

    @Test
    void putIfAbsentKeepsTheFirstValue() throws IOException {
        assertTrue(map.putIfAbsent("jam", "plum", TO_BYTES, TO_BYTES));
        assertFalse(map.putIfAbsent("jam", "fig", TO_BYTES, TO_BYTES));
        assertEquals("plum", map.get("jam", TO_BYTES, TO_TEXT));
    }

    @Test
    void getAndPutIfAbsentReturnsAndKeepsTheFirstValue() throws IOException {
        assertNull(map.getAndPutIfAbsent("jam", "plum", TO_BYTES, TO_BYTES, TO_TEXT));
        assertEquals("plum", map.getAndPutIfAbsent("jam", "fig", TO_BYTES, TO_BYTES, TO_TEXT));
        assertEquals("plum", map.get("jam", TO_BYTES, TO_TEXT));
    }

    @Test
    void removeSaysWhetherTheKeyWasThere() throws IOException {
        map.put("jam", "plum", TO_BYTES, TO_BYTES);
        assertTrue(map.containsKey("jam", TO_BYTES));
        assertTrue(map.remove("jam", TO_BYTES));
        assertFalse(map.remove("jam", TO_BYTES));
        assertFalse(map.containsKey("jam", TO_BYTES));
    }

    @Test
    void removeAndGetReturnsTheValueOnce() throws IOException {
        map.put("jam", "plum", TO_BYTES, TO_BYTES);
        assertEquals("plum", map.removeAndGet("jam", TO_BYTES, TO_TEXT));
        assertNull(map.removeAndGet("jam", TO_BYTES, TO_TEXT));
    }

    @Test
    void subMapPairsEachKeyWithItsValue() throws IOException {
        Map<String, String> entries = new HashMap<>(Map.of("jam", "plum", "tea", "green"));
        map.putAll(entries, TO_BYTES, TO_BYTES);
        entries.put("rice", null);
        assertEquals(entries, map.subMap(entries.keySet(), TO_BYTES, TO_TEXT));
    }

    @Test
    void keySetListsTheLiveKeys() throws IOException {
        assertEquals(Set.of(), map.keySet(TO_TEXT));
        Set<String> keys = new HashSet<>();
        for (int i = 0; i < 1000; i++) {
            keys.add("jar " + i);
            map.put("jar " + i, "full", TO_BYTES, TO_BYTES);
        }
        map.put("jar 3", "half full", TO_BYTES, TO_BYTES);
        map.remove("jar 7", TO_BYTES);
        keys.remove("jar 7");
        assertEquals(keys, map.keySet(TO_TEXT));
    }

    @Test
    void anEmptyKeyWithAnEmptyValueIsARealEntry() throws IOException {
        assertTrue(map.putIfAbsent("", "", TO_BYTES, TO_BYTES));
        assertFalse(map.putIfAbsent("", "plum", TO_BYTES, TO_BYTES));
        assertTrue(map.containsKey("", TO_BYTES));
        assertArrayEquals(new byte[0], map.fetch("", TO_BYTES, RAW_IN).getValue());
        assertTrue(map.remove("", TO_BYTES));
    }

    @Test
    void keysThatAreNotTextStayDistinct() throws IOException {
        // Decoded as UTF-8, both would turn into the same replacement character.
        byte[] one = {0, (byte) 0xFE};
        byte[] other = {0, (byte) 0xFF};
        map.put(one, "plum", RAW_OUT, TO_BYTES);
        map.put(other, "fig", RAW_OUT, TO_BYTES);
        assertEquals("plum", map.get(one, RAW_OUT, TO_TEXT));
        assertEquals("fig", map.get(other, RAW_OUT, TO_TEXT));
    }

    @Test
    void aValueOf64MiBComesBackWhole() throws IOException {
        byte[] listing = new byte[64 << 20];
        new Random(1).nextBytes(listing);
        map.put("listing", listing, TO_BYTES, RAW_OUT);
        assertArrayEquals(listing, map.get("listing", TO_BYTES, RAW_IN));
    }

    @Test
    void closeIsAnsweredAtOnceAndDisturbsNobodyElse() throws Exception {
        AtomicDistributedMapCacheClient<Long> leaving = mapClient();
        leaving.put("jam", "plum", TO_BYTES, TO_BYTES);
        // The client waits out its 30 s timeout unless the server hangs up.
        assertTimeout(Duration.ofSeconds(10), leaving::close);
        assertEquals("plum", map.get("jam", TO_BYTES, TO_TEXT));
    }
}
