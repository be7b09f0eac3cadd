package larder.nifi;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.security.MessageDigest;
import java.util.HexFormat;
import java.util.Map;
import org.apache.nifi.processors.standard.LookupRecord;
import org.apache.nifi.util.TestRunner;
import org.junit.jupiter.api.Test;

class RecordTest extends RecordFlow {
    @Test
    void deduplicateRecordSetsAsideWhatTheCacheHolds() throws Exception {
        byte[] hash = MessageDigest.getInstance("SHA-256").digest("jam".getBytes(UTF_8));
        mapClient().put(HexFormat.of().formatHex(hash), "seen", TO_BYTES, TO_BYTES);
        TestRunner deduplicate = deduplicator();

        send(deduplicate, records("tea", "jam", "rice"), Map.of());

        routedTo(deduplicate, "duplicate").assertContentEquals(records("jam"));
        routedTo(deduplicate, "non-duplicate").assertContentEquals(records("tea", "rice"));
    }

    @Test
    void lookupRecordFillsInWhatTheCacheHolds() throws Exception {
        mapClient().put("jam", "top", TO_BYTES, TO_BYTES);
        TestRunner lookup = recordProcessor(LookupRecord.class);
        enable(lookup, "shelves",
                service("org.apache.nifi.lookup.DistributedMapCacheLookupService"),
                Map.of("distributed-map-cache-service", CACHE));
        lookup.setProperty("lookup-service", "shelves");
        lookup.setProperty("key", "/item");
        lookup.setProperty("result-record-path", "/shelf");
        lookup.setProperty("routing-strategy", "route-to-matched-unmatched");

        send(lookup, """
                {"item":"jam","shelf":"?"}
                {"item":"tea","shelf":"?"}""", Map.of());

        routedTo(lookup, "matched").assertContentEquals("{\"item\":\"jam\",\"shelf\":\"top\"}");
        routedTo(lookup, "unmatched").assertContentEquals("{\"item\":\"tea\",\"shelf\":\"?\"}");
    }
}
