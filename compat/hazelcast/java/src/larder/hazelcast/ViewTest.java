package larder.hazelcast;

import static com.hazelcast.query.Predicates.equal;
import static larder.harness.Eventually.assertBecomes;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;

import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import com.hazelcast.partition.Partition;
import java.util.List;
import java.util.Set;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import larder.harness.Cluster;
import larder.harness.Larder;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.api.parallel.ResourceLock;

/** A smart client follows partitions that move although no connection has closed. */
@ResourceLock("one restart or join at a time")
class ViewTest {
    private static final Set<Integer> KEYS = OnEverySetup.squares(300).keySet();

    @RegisterExtension
    final Grid grid = new Grid();

    private HazelcastInstance client;
    private IMap<Integer, Integer> cached;
    private IMap<Integer, Integer> writer;

    @BeforeEach
    void start() throws Exception {
        grid.start(Cluster.SIZE);
        client = grid.connect(Routing.SMART, 0);
        cached = client.getMap("near-cached");
        writer = grid.connect(Routing.SINGLE_MEMBER, 1).getMap("near-cached");
        cached.putAll(OnEverySetup.squares(KEYS.size()));
        NearCacheTest.warm(cached, KEYS);
    }

    @Test
    void aNewMemberTakesItsShareWithLocksAndSchemas() throws Exception {
        client.getMap("jars").putAll(
                KEYS.stream().collect(Collectors.toMap(key -> key, key -> Pantry.jar("fig", key))));
        IMap<Integer, Integer> locked = client.getMap("locked");
        IntStream.range(0, 50).forEach(locked::lock);
        grid.grow();
        assertBecomes(4L, this::owners);
        assertWritesInvalidate(-1);

        HazelcastInstance there = grid.connect(Routing.SINGLE_MEMBER, 3);
        assertEquals(KEYS, there.getMap("jars").keySet(equal("fruit", "fig")));
        IntStream.range(0, 50).forEach(key -> assertFalse(there.getMap("locked").tryLock(key)));
        IntStream.range(0, 50).forEach(locked::unlock);
    }

    /** Hazelcast's members would wait a minute for the frozen one. */
    @Test
    @LarderOnly
    void aFrozenMemberIsLeftAndTakenBack() throws Exception {
        // A client hears of changes only from the member that it reached first.
        Larder frozen = grid.members().get(2);
        frozen.signal("STOP");
        assertWritesInvalidate(-1);
        frozen.signal("CONT");
        grid.awaitHealth();
        assertBecomes(3L, this::owners);
        NearCacheTest.warm(cached, KEYS);
        assertWritesInvalidate(-2);
    }

    private long owners() {
        return client.getPartitionService().getPartitions().stream()
                .map(Partition::getOwner).distinct().count();
    }

    private void assertWritesInvalidate(int value) throws Exception {
        writer.putAll(KEYS.stream().collect(Collectors.toMap(key -> key, key -> value)));
        // A read that is sent to a frozen member blocks, so it is given a thread of its own.
        Supplier<List<Integer>> stale =
                () -> KEYS.stream().filter(key -> cached.get(key) != value).toList();
        new Background<>(() -> {
            assertBecomes(List.of(), stale);
            return null;
        }).result();
    }
}
