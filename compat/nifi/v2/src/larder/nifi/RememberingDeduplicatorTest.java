package larder.nifi;

import java.util.Map;
import org.apache.nifi.util.TestRunner;
import org.junit.jupiter.api.Test;

/** In 2.3.0, unlike 1.21.0, DeduplicateRecord can also store what it sees. */
class RememberingDeduplicatorTest extends RecordFlow {
    @Test
    void recordsOfAnEarlierFileAreDuplicates() throws Exception {
        TestRunner deduplicate = deduplicator();
        deduplicate.setProperty("put-cache-identifier", "true");

        send(deduplicate, records("jam", "tea", "jam"), Map.of());
        routedTo(deduplicate, "non-duplicate").assertContentEquals(records("jam", "tea"));

        send(deduplicate, records("tea", "rice", "jam"), Map.of());
        routedTo(deduplicate, "non-duplicate").assertContentEquals(records("rice"));
        routedTo(deduplicate, "duplicate").assertContentEquals(records("tea", "jam"));
    }
}
