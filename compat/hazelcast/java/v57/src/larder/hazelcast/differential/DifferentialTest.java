package larder.hazelcast.differential;

import static larder.harness.Eventually.becomesTrue;
import static org.junit.jupiter.api.Assertions.assertEquals;

import com.hazelcast.client.HazelcastClient;
import com.hazelcast.core.Hazelcast;
import com.hazelcast.core.HazelcastInstance;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import larder.hazelcast.Grid;
import larder.hazelcast.Setup;
import larder.hazelcast.Shared;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.parallel.Execution;
import org.junit.jupiter.api.parallel.ExecutionMode;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Random calls give the same results and the same events from a real member and from Larder. */
@ExtendWith(Shared.class)
@Execution(ExecutionMode.SAME_THREAD)
class DifferentialTest {
    private static final int CALLS = 150;

    private static HazelcastInstance realMember;
    private static List<HazelcastInstance> realClients;

    @BeforeAll
    static void startRealMember() throws IOException {
        int port = RealMember.port("0");
        realMember = Hazelcast.newHazelcastInstance(
                RealMember.config(port, RealMember.port("0"), List.of()));
        realClients = Stream.generate(() -> Grid.configFor(List.of(port))).limit(2)
                .map(HazelcastClient::newHazelcastClient).toList();
    }

    @AfterAll
    static void stopRealMember() {
        realClients.forEach(HazelcastInstance::shutdown);
        realMember.getLifecycleService().terminate();
    }

    /** SEEDS is one number, or a range such as 0-999. */
    static IntStream seeds() {
        String[] ends = System.getenv().getOrDefault("SEEDS", "0-59").split("-");
        return IntStream.rangeClosed(
                Integer.parseInt(ends[0]), Integer.parseInt(ends[ends.length - 1]));
    }

    @ParameterizedTest(name = "seed {0}")
    @MethodSource("seeds")
    void larderAgreesWithARealMember(int seed) throws Exception {
        Setup setup = Setup.values()[seed % Setup.values().length];
        Calls calls = new Calls(new Dice(seed));
        List<String> history = new ArrayList<>();
        Supplier<String> report = () -> "SEEDS=%d differs in setup %s, after:%n%s%n"
                .formatted(seed, setup, String.join("\n", history));
        try (Side real = new Side(realClients, "seed-" + seed);
                Side larder = new Side(Shared.clients(setup), "seed-" + seed)) {
            for (Call call : calls.program(CALLS)) {
                String expected = real.outcomeOf(call);
                history.add(call.text() + " -> " + expected);
                String actual = larder.outcomeOf(call);
                assertEquals(Differences.allowFor(call, expected, actual), actual, report);
            }
            real.awaitEvents(calls.keys());
            larder.awaitEvents(calls.keys());
            // Events about the whole map have no key to wait behind.
            becomesTrue(() -> real.wholeMapEventCount() == larder.wholeMapEventCount());
            Set<String> streams = new TreeSet<>(real.events().keySet());
            streams.addAll(larder.events().keySet());
            for (String stream : streams) {
                assertEquals(real.events().get(stream), larder.events().get(stream),
                        () -> report.get() + "in the events of " + stream);
            }
        }
    }
}
