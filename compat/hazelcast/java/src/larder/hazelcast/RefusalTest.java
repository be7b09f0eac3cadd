package larder.hazelcast;

import static com.hazelcast.query.Predicates.alwaysTrue;
import static com.hazelcast.query.Predicates.equal;
import static com.hazelcast.query.Predicates.multiPartitionPredicate;
import static com.hazelcast.query.Predicates.pagingPredicate;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.hazelcast.config.MapConfig;
import com.hazelcast.config.MapStoreConfig;
import com.hazelcast.map.EntryProcessor;
import com.hazelcast.map.IMap;
import com.hazelcast.nio.serialization.HazelcastSerializationException;
import com.hazelcast.projection.Projection;
import com.hazelcast.query.Predicate;
import com.hazelcast.sql.HazelcastSqlException;
import java.io.Serializable;
import java.time.Duration;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.function.BiFunction;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.function.Executable;

/** What needs a JVM, or is not built, fails at once and says what it was. */
@LarderOnly
@Timeout(30)
class RefusalTest extends OnEverySetup {
    /** The client offers only a named, serializable class to the server. */
    static final class Doubler implements BiFunction<Integer, Integer, Integer>, Serializable {
        private static final long serialVersionUID = 1;

        @Override
        public Integer apply(Integer key, Integer value) {
            return 2 * value;
        }
    }

    private static void assertRefused(
            Class<? extends Exception> kind, String feature, Executable call) {
        String message = assertThrows(kind, call, feature).getMessage();
        assertTrue(message.toLowerCase(Locale.ROOT).contains(feature), message);
    }

    private static void assertNotBuilt(String feature, Executable call) {
        assertRefused(UnsupportedOperationException.class, feature, call);
    }

    @Test
    void entryProcessorsAreRefusedAsSpringSessionExpects() {
        IMap<Integer, Integer> map = map();
        map.set(1, 1);
        EntryProcessor<Integer, Integer, Integer> processor = entry -> entry.setValue(2);
        for (Executable call : List.<Executable>of(
                () -> map.executeOnKey(1, processor),
                () -> map.executeOnKeys(Set.of(1), processor),
                () -> map.executeOnEntries(processor),
                () -> map.executeOnEntries(processor, alwaysTrue()))) {
            assertRefused(HazelcastSerializationException.class, "entry processor", call);
        }
        assertEquals(1, map.get(1));
    }

    @Test
    void queriesThatNeedJavaClassesAreRefused() {
        IMap<Integer, Duration> map = map();
        map.set(1, Duration.ZERO);
        Predicate<Integer, Duration> custom = entry -> true;
        Comparator<Map.Entry<Integer, Duration>> order = Map.Entry.comparingByKey();
        Projection<Map.Entry<Integer, Duration>, Integer> projection = Map.Entry::getKey;
        Class<RuntimeException> any = RuntimeException.class;
        assertRefused(any, "predicate", () -> map.keySet(custom));
        assertRefused(any, "predicate", () -> map.removeAll(custom));
        assertRefused(any, "comparator", () -> map.keySet(pagingPredicate(order, 5)));
        assertRefused(any, "projection", () -> map.project(projection));
        assertRefused(any, "query inside", () -> map.keySet(equal("seconds", 0)));
        assertRefused(any, "partition keys",
                () -> map.keySet(multiPartitionPredicate(Set.of(1), alwaysTrue())));
        assertEquals(1, map.size());
    }

    @Test
    void replaceAllFallsBackToTheClient() {
        IMap<Integer, Integer> map = map();
        map.putAll(squares(3));
        map.replaceAll(new Doubler());
        assertEquals(Map.of(0, 0, 1, 2, 2, 8), Map.copyOf(map));
    }

    @Test
    void otherStructuresAreRefused() {
        // Not the test's own name, which a message might quote.
        assertNotBuilt("queue", () -> client.getQueue("x").offer(1));
        assertNotBuilt("queue", () -> client.getQueue("x").take());
        assertNotBuilt("list", () -> client.getList("x").add(1));
        assertNotBuilt("set", () -> client.getSet("x").add(1));
        assertNotBuilt("multimap", () -> client.getMultiMap("x").put(1, 1));
        assertNotBuilt("ringbuffer", () -> client.getRingbuffer("x").add(1));
        assertNotBuilt("ringbuffer", () -> client.getReliableTopic("x").publish(1));
        assertNotBuilt("replicated", () -> client.getReplicatedMap("x").put(1, 1));
        assertNotBuilt("flake", () -> client.getFlakeIdGenerator("x").newId());
        assertNotBuilt("counter", () -> client.getPNCounter("x").incrementAndGet());
        assertRefused(HazelcastSqlException.class, "sql",
                () -> client.getSql().execute("SELECT 1").close());
    }

    @Test
    void mapStoresAreRefused() {
        assertRefused(RuntimeException.class, "store", () -> client.getMap("x").loadAll(true));
        MapConfig config = new MapConfig("stored").setMapStoreConfig(
                new MapStoreConfig().setEnabled(true).setClassName("example.Loader"));
        assertRefused(RuntimeException.class, "store",
                () -> client.getConfig().addMapConfig(config));
    }

    @Test
    void aTransactionThatWritesIsRefused() {
        assertRefused(RuntimeException.class, "transaction",
                () -> client.executeTransaction(context -> context.getMap("y").put(1, 1)));
        assertNull(client.getMap("y").get(1));
    }
}
