package larder.nifi;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.Set;
import org.apache.nifi.distributed.cache.client.AtomicDistributedMapCacheClient;
import org.apache.nifi.distributed.cache.client.DistributedSetCacheClient;
import org.junit.jupiter.api.Test;

class SetClientTest extends Flow {
    @Test
    void aMemberIsAddedOnceAndRemovedOnce() throws Exception {
        DistributedSetCacheClient set = setClient();
        assertFalse(set.contains("jam", TO_BYTES));
        assertTrue(set.addIfAbsent("jam", TO_BYTES));
        assertFalse(set.addIfAbsent("jam", TO_BYTES));
        assertTrue(set.contains("jam", TO_BYTES));
        assertTrue(set.remove("jam", TO_BYTES));
        assertFalse(set.remove("jam", TO_BYTES));
        assertFalse(set.contains("jam", TO_BYTES));
    }

    @Test
    void theSetAndTheMapShareNoKeys() throws Exception {
        DistributedSetCacheClient set = setClient();
        AtomicDistributedMapCacheClient<Long> map = mapClient();
        map.put("jam", "plum", TO_BYTES, TO_BYTES);
        set.addIfAbsent("tea", TO_BYTES);
        assertFalse(set.contains("jam", TO_BYTES));
        assertEquals(Set.of("jam"), map.keySet(TO_TEXT));
    }
}
