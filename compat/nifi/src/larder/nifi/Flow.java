package larder.nifi;

import static java.nio.charset.StandardCharsets.UTF_8;

import larder.harness.Larder;
import org.apache.nifi.distributed.cache.client.AtomicDistributedMapCacheClient;
import org.apache.nifi.distributed.cache.client.Deserializer;
import org.apache.nifi.distributed.cache.client.DistributedSetCacheClient;
import org.apache.nifi.distributed.cache.client.Serializer;
import org.apache.nifi.processor.Processor;
import org.apache.nifi.util.NoOpProcessor;
import org.apache.nifi.util.TestRunner;
import org.junit.jupiter.api.extension.RegisterExtension;

/** A NiFi flow in miniature: processors and client services that all point at one Larder. */
abstract class Flow extends Canvas {
    static final Serializer<String> TO_BYTES = (text, out) -> out.write(text.getBytes(UTF_8));
    /** The protocol answers with no bytes for an absent key; NiFi's processors read it this way. */
    static final Deserializer<String> TO_TEXT =
            bytes -> bytes.length == 0 ? null : new String(bytes, UTF_8);

    @RegisterExtension
    final Larder larder = new Larder();

    /** A processor with a map client service, and so with connections, of its own. */
    TestRunner processor(Class<? extends Processor> type) throws Exception {
        return connect(type, Release.MAP_CLIENT, larder.port("nifi"));
    }

    @SuppressWarnings("unchecked") // This client's revisions are always Longs.
    AtomicDistributedMapCacheClient<Long> mapClient() throws Exception {
        return processor(NoOpProcessor.class)
                .getControllerService(CACHE, AtomicDistributedMapCacheClient.class);
    }

    DistributedSetCacheClient setClient() throws Exception {
        return connect(NoOpProcessor.class, Release.SET_CLIENT, larder.port("nifi-set"))
                .getControllerService(CACHE, DistributedSetCacheClient.class);
    }
}
