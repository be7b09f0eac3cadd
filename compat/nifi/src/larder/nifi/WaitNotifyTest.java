package larder.nifi;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.IntStream;
import larder.harness.Race;
import org.apache.nifi.processor.Processor;
import org.apache.nifi.processors.standard.Notify;
import org.apache.nifi.processors.standard.Wait;
import org.apache.nifi.util.TestRunner;
import org.junit.jupiter.api.Test;

class WaitNotifyTest extends Flow {
    private static final int SIGNALS = 300;
    /** Notify tries five times, and can lose to each rival only once. */
    private static final int NOTIFIERS = 4;

    @Test
    void waitReleasesAtTheTargetCountAndSpendsTheSignal() throws Exception {
        TestRunner wait = waiter(2);
        TestRunner notify = signalProcessor(Notify.class);
        notify.setProperty(Notify.ATTRIBUTE_CACHE_REGEX, "cook");

        assertFalse(passes(wait, "dinner"));
        assertTrue(passes(notify, "dinner"));
        assertFalse(passes(wait, "dinner"));
        send(notify, "", Map.of("signal", "dinner", "cook", "Ada"));
        assertTrue(passes(wait, "dinner"));
        routedTo(wait, "success").assertAttributeEquals("cook", "Ada");
        assertFalse(passes(wait, "dinner"));
    }

    @Test
    void noSignalIsLostWhenNotifiersRaceToCreateIt() throws Exception {
        List<TestRunner> notifiers = new ArrayList<>();
        for (int i = 0; i < NOTIFIERS; i++) {
            notifiers.add(signalProcessor(Notify.class));
        }
        Race.run(NOTIFIERS, SIGNALS, (racer, round) -> passes(notifiers.get(racer), "s" + round))
                .forEach(notified -> assertFalse(notified.contains(false), "a Notify failed"));

        TestRunner wait = waiter(NOTIFIERS);
        long lost = IntStream.range(0, SIGNALS).filter(i -> !passes(wait, "s" + i)).count();
        assertEquals(0, lost, "signals that never reached their count, of " + SIGNALS);
        assertEquals(Set.of(), mapClient().keySet(TO_TEXT), "signals counted too often");
    }

    private TestRunner waiter(int targetCount) throws Exception {
        TestRunner wait = signalProcessor(Wait.class);
        wait.setProperty(Wait.TARGET_SIGNAL_COUNT, Integer.toString(targetCount));
        return wait;
    }

    private TestRunner signalProcessor(Class<? extends Processor> type) throws Exception {
        TestRunner runner = processor(type);
        runner.setProperty("distributed-cache-service", CACHE);
        runner.setProperty("release-signal-id", "${signal}");
        return runner;
    }

    private static boolean passes(TestRunner runner, String signal) {
        send(runner, "", Map.of("signal", signal));
        runner.assertTransferCount("failure", 0);
        return !runner.getFlowFilesForRelationship("success").isEmpty();
    }
}
