package larder.hazelcast;

import static org.junit.jupiter.api.Assertions.assertTrue;

import com.hazelcast.core.EntryView;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.TestInfo;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.EnumSource;

/** Runs a class's tests once in each setup, with two clients and a name of the test's own. */
@ParameterizedClass
@EnumSource(Setup.class)
@ExtendWith(Shared.class)
abstract class OnEverySetup {
    @Parameter
    Setup setup;

    HazelcastInstance client;
    HazelcastInstance other;
    String name;

    @BeforeEach
    void connect(TestInfo test) throws Exception {
        client = Shared.clients(setup).get(0);
        other = Shared.clients(setup).get(1);
        name = test.getTestMethod().orElseThrow().getName() + "-" + setup;
    }

    <K, V> IMap<K, V> map() {
        return client.getMap(name);
    }

    /** The same map, through the other client. */
    <K, V> IMap<K, V> theirs() {
        return other.getMap(name);
    }

    /** Each number below the count, mapped to its square. */
    static Map<Integer, Integer> squares(int count) {
        return IntStream.range(0, count).boxed().collect(Collectors.toMap(n -> n, n -> n * n));
    }

    /** Hazelcast shows the TTL that was given, and Larder what remains of it. */
    static void assertTtl(long givenMillis, EntryView<?, ?> view) {
        long spent = givenMillis - view.getTtl();
        assertTrue(0 <= spent && spent < 90_000, "the TTL is " + view.getTtl());
    }

    static <T extends Comparable<T>> List<T> sorted(Collection<T> items) {
        return items.stream().sorted().toList();
    }
}
