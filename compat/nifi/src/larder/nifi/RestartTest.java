package larder.nifi;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.HashMap;
import java.util.Map;
import org.apache.nifi.distributed.cache.client.AtomicDistributedMapCacheClient;
import org.apache.nifi.distributed.cache.client.DistributedSetCacheClient;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The client services stay enabled throughout, as they would in a running NiFi. */
class RestartTest extends Flow {
    @ParameterizedTest
    @ValueSource(strings = {"SIGKILL", "SIGTERM"})
    void writesAndRemovalsSurvive(String signal) throws Exception {
        AtomicDistributedMapCacheClient<Long> map = mapClient();
        DistributedSetCacheClient set = setClient();
        Map<String, String> jars = new HashMap<>();
        for (int i = 0; i < 500; i++) {
            jars.put("jar " + i, "batch " + i);
        }
        map.putAll(jars, TO_BYTES, TO_BYTES);
        map.remove("jar 7", TO_BYTES);
        jars.remove("jar 7");
        set.addIfAbsent("kept", TO_BYTES);
        set.addIfAbsent("eaten", TO_BYTES);
        set.remove("eaten", TO_BYTES);

        if (signal.equals("SIGKILL")) {
            larder.kill();
        } else {
            larder.stop();
        }
        larder.start();

        assertEquals(jars, map.subMap(map.keySet(TO_TEXT), TO_BYTES, TO_TEXT));
        assertTrue(set.contains("kept", TO_BYTES));
        assertFalse(set.contains("eaten", TO_BYTES));
    }
}
