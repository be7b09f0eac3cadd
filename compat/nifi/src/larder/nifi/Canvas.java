package larder.nifi;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import larder.harness.Larder;
import org.apache.nifi.controller.ControllerService;
import org.apache.nifi.processor.Processor;
import org.apache.nifi.util.MockFlowFile;
import org.apache.nifi.util.TestRunner;
import org.apache.nifi.util.TestRunners;
import org.junit.jupiter.api.AfterEach;

/** Processors, each with a client service of its own. */
abstract class Canvas {
    /** The identifier of the client service that every processor is given. */
    static final String CACHE = "cache";

    private static final String CLIENTS = "org.apache.nifi.distributed.cache.client.";

    private final List<TestRunner> runners = new ArrayList<>();

    @AfterEach
    void disableClients() {
        runners.forEach(runner -> runner.disableControllerService(
                runner.getControllerService(CACHE)));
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

    TestRunner connect(Class<? extends Processor> type, String client, int port)
            throws Exception {
        TestRunner runner = TestRunners.newTestRunner(type);
        enable(runner, CACHE, service(CLIENTS + client),
                Map.of("Server Hostname", Larder.HOST, "Server Port", Integer.toString(port)));
        runners.add(runner);
        return runner;
    }
}
