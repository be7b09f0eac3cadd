package larder.nifi;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import larder.harness.Larder;
import org.apache.nifi.controller.ControllerService;
import org.apache.nifi.distributed.cache.client.AtomicDistributedMapCacheClient;
import org.apache.nifi.distributed.cache.client.Deserializer;
import org.apache.nifi.distributed.cache.client.DistributedSetCacheClient;
import org.apache.nifi.distributed.cache.client.Serializer;
import org.apache.nifi.processor.Processor;
import org.apache.nifi.util.MockFlowFile;
import org.apache.nifi.util.NoOpProcessor;
import org.apache.nifi.util.TestRunner;
import org.apache.nifi.util.TestRunners;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.extension.RegisterExtension;

/** A NiFi flow in miniature: processors and client services that all point at one Larder. */
abstract class Flow {
    /** The identifier of the map client service that every processor is given. */
    static final String CACHE = "cache";

    static final Serializer<String> TO_BYTES = (text, out) -> out.write(text.getBytes(UTF_8));
    /** The protocol answers with no bytes for an absent key; NiFi's processors read it this way. */
    static final Deserializer<String> TO_TEXT =
            bytes -> bytes.length == 0 ? null : new String(bytes, UTF_8);

    private static final String CLIENTS = "org.apache.nifi.distributed.cache.client.";

    @RegisterExtension
    final Larder larder = new Larder();

    private final List<TestRunner> runners = new ArrayList<>();

    @AfterEach
    void disableClients() {
        runners.forEach(runner -> runner.disableControllerService(
                runner.getControllerService(CACHE)));
    }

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

    /** Loads a service by name, as NiFi does: those of 2.x are absent at compile time. */
    static ControllerService service(String className) throws ReflectiveOperationException {
        return (ControllerService) Class.forName(className).getConstructor().newInstance();
    }

    static void enable(TestRunner runner, String id, ControllerService service,
            Map<String, String> properties) throws Exception {
        runner.addControllerService(id, service);
        properties.forEach((name, value) -> runner.setProperty(service, name, value));
        runner.enableControllerService(service);
    }

    /** Runs one FlowFile through a processor, forgetting where earlier ones went. */
    static void send(TestRunner runner, String content, Map<String, String> attributes) {
        runner.clearTransferState();
        runner.enqueue(content, attributes);
        runner.run();
    }

    /** The one FlowFile that went to a relationship. */
    static MockFlowFile routedTo(TestRunner runner, String relationship) {
        List<MockFlowFile> files = runner.getFlowFilesForRelationship(relationship);
        assertEquals(1, files.size(), "FlowFiles routed to " + relationship);
        return files.get(0);
    }

    private TestRunner connect(Class<? extends Processor> type, String client, int port)
            throws Exception {
        TestRunner runner = TestRunners.newTestRunner(type);
        enable(runner, CACHE, service(CLIENTS + client),
                Map.of("Server Hostname", Larder.HOST, "Server Port", Integer.toString(port)));
        runners.add(runner);
        return runner;
    }
}
