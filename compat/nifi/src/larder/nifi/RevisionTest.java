package larder.nifi;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.util.List;
import org.apache.nifi.distributed.cache.client.AtomicCacheEntry;
import org.apache.nifi.distributed.cache.client.AtomicDistributedMapCacheClient;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** Compare-and-set, with the two races closed that NiFi's own server leaves open. */
class RevisionTest extends Flow {
    private AtomicDistributedMapCacheClient<Long> map;

    @BeforeEach
    void connect() throws Exception {
        map = mapClient();
    }

    @Test
    void aRevisionIsGoodForOneReplace() throws IOException {
        map.put("jam", "plum", TO_BYTES, TO_BYTES);
        long revision = revision();
        assertTrue(replace("fig", revision));
        assertFalse(replace("quince", revision));
        assertEquals("fig", map.fetch("jam", TO_BYTES, TO_TEXT).getValue());
    }

    @Test
    void aPutOutdatesTheRevision() throws IOException {
        map.put("jam", "plum", TO_BYTES, TO_BYTES);
        long revision = revision();
        map.put("jam", "plum", TO_BYTES, TO_BYTES);
        assertFalse(replace("fig", revision));
    }

    @Test
    void onlyTheFirstToCreateAKeySucceeds() throws IOException {
        assertNull(map.fetch("jam", TO_BYTES, TO_TEXT));
        assertTrue(replace("plum", null));
        assertFalse(replace("fig", null));
        assertEquals("plum", map.get("jam", TO_BYTES, TO_TEXT));
        assertTrue(revision() > 0);
    }

    @Test
    void aRevisionDiesWithItsEntry() throws IOException {
        map.put("jam", "plum", TO_BYTES, TO_BYTES);
        long revision = revision();
        map.remove("jam", TO_BYTES);
        assertFalse(replace("fig", revision));
        map.put("jam", "quince", TO_BYTES, TO_BYTES);
        assertFalse(replace("fig", revision));
    }

    @Test
    void aCrashNeitherRevivesOldRevisionsNorOutdatesTheCurrentOne() throws Exception {
        map.put("jam", "plum", TO_BYTES, TO_BYTES);
        long outdated = revision();
        map.put("jam", "fig", TO_BYTES, TO_BYTES);
        long current = revision();

        larder.kill();
        larder.start();

        assertFalse(replace("quince", outdated));
        assertTrue(replace("quince", current));
        assertFalse(List.of(outdated, current).contains(revision()));
    }

    private long revision() throws IOException {
        return map.fetch("jam", TO_BYTES, TO_TEXT).getRevision().orElseThrow();
    }

    private boolean replace(String value, Long revision) throws IOException {
        return map.replace(new AtomicCacheEntry<>("jam", value, revision), TO_BYTES, TO_BYTES);
    }
}
