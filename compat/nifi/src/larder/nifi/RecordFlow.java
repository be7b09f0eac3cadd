package larder.nifi;

import java.util.Arrays;
import java.util.Map;
import java.util.stream.Collectors;
import org.apache.nifi.json.JsonRecordSetWriter;
import org.apache.nifi.json.JsonTreeReader;
import org.apache.nifi.processor.Processor;
import org.apache.nifi.processors.standard.DeduplicateRecord;
import org.apache.nifi.util.TestRunner;

/** A flow whose FlowFiles hold records, as lines of JSON. */
abstract class RecordFlow extends Flow {
    TestRunner recordProcessor(Class<? extends Processor> type) throws Exception {
        TestRunner runner = processor(type);
        enable(runner, "reader", new JsonTreeReader(), Map.of());
        enable(runner, "writer", new JsonRecordSetWriter(),
                Map.of("output-grouping", "output-oneline"));
        runner.setProperty("record-reader", "reader");
        runner.setProperty("record-writer", "writer");
        return runner;
    }

    /** DeduplicateRecord across files, keyed by the SHA-256 of each record's values. */
    TestRunner deduplicator() throws Exception {
        TestRunner deduplicate = recordProcessor(DeduplicateRecord.class);
        deduplicate.setProperty("deduplication-strategy", "multiple");
        deduplicate.setProperty("distributed-map-cache", CACHE);
        return deduplicate;
    }

    /** One record for each item. */
    static String records(String... items) {
        return Arrays.stream(items)
                .map(item -> "{\"item\":\"" + item + "\"}")
                .collect(Collectors.joining("\n"));
    }
}
