package larder.nifi;

import java.util.List;
import java.util.Map;
import org.apache.nifi.processors.standard.FetchDistributedMapCache;
import org.apache.nifi.processors.standard.PutDistributedMapCache;
import org.apache.nifi.util.MockFlowFile;
import org.apache.nifi.util.TestRunner;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

class PutAndFetchTest extends Flow {
    private TestRunner put;
    private TestRunner fetch;

    @BeforeEach
    void connect() throws Exception {
        put = processor(PutDistributedMapCache.class);
        fetch = processor(FetchDistributedMapCache.class);
        for (TestRunner runner : List.of(put, fetch)) {
            runner.setProperty("Distributed Cache Service", CACHE);
            runner.setProperty("Cache Entry Identifier", "${key}");
        }
    }

    @Test
    void fetchFindsTheLatestContent() {
        put("jam", "plum", "success");
        put("jam", "fig", "success");
        fetch("jam", "success").assertContentEquals("fig");
    }

    @Test
    void anUnknownKeyIsNotFound() {
        put("jam", "plum", "success");
        fetch("tea", "not-found").assertContentEquals("");
    }

    @Test
    void keepOriginalRefusesASecondValue() {
        put.setProperty(PutDistributedMapCache.CACHE_UPDATE_STRATEGY, "keeporiginal");
        put("jam", "plum", "success");
        put("jam", "fig", "failure");
        fetch("jam", "success").assertContentEquals("plum");
    }

    @Test
    void severalKeysAreFetchedIntoAttributes() {
        put("jam", "plum", "success");
        put("tea", "green", "success");
        fetch.setProperty("Cache Entry Identifier", "${key}, tea");
        fetch.setProperty("Put Cache Value In Attribute", "shelf");
        MockFlowFile file = fetch("jam", "success");
        file.assertAttributeEquals("shelf.jam", "plum");
        file.assertAttributeEquals("shelf.tea", "green");
    }

    private void put(String key, String content, String relationship) {
        send(put, content, Map.of("key", key));
        put.assertAllFlowFilesTransferred(relationship, 1);
    }

    private MockFlowFile fetch(String key, String relationship) {
        send(fetch, "", Map.of("key", key));
        return routedTo(fetch, relationship);
    }
}
