package larder.hazelcast;

import static com.hazelcast.query.Predicates.equal;
import static java.util.concurrent.TimeUnit.SECONDS;
import static larder.harness.Eventually.assertBecomes;
import static larder.harness.Eventually.becomesTrue;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assertions.fail;

import com.hazelcast.aggregation.Aggregators;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import com.hazelcast.nio.serialization.genericrecord.GenericRecord;
import com.hazelcast.partition.Partition;
import com.hazelcast.spi.exception.TargetDisconnectedException;
import com.hazelcast.topic.ITopic;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import larder.harness.Cluster;
import larder.harness.Larder;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.api.parallel.ResourceLock;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.EnumSource;

/** One of three members is killed midway: the one that a single-member client is connected to. */
@ParameterizedClass
@EnumSource(Routing.class)
@ResourceLock("one failover at a time")
class FailoverTest {
    @RegisterExtension
    final Grid grid = new Grid();

    @Parameter
    Routing routing;

    private HazelcastInstance client;
    /** Stays connected to a member that survives, and so sees no error. */
    private HazelcastInstance bystander;
    private Larder victim;

    @BeforeEach
    void start() throws Exception {
        grid.start(Cluster.SIZE);
        client = grid.connect(routing, 0);
        bystander = grid.connect(Routing.SINGLE_MEMBER, 1);
        victim = grid.members().get(0);
    }

    /** Makes a call again if it was lost with the victim, as an application would. */
    private static void persist(Runnable call) {
        try {
            call.run();
        } catch (TargetDisconnectedException lost) {
            persist(call);
        }
    }

    @Test
    void noAnsweredWriteIsLostAndNoneIsMadeTwice() throws Exception {
        IMap<Integer, Integer> map = client.getMap("written");
        IMap<Integer, Integer> once = bystander.getMap("once");
        AtomicInteger written = new AtomicInteger();
        AtomicInteger created = new AtomicInteger();
        AtomicBoolean stop = new AtomicBoolean();
        List<Background<Object>> writers = List.of(Background.run(() -> {
            for (; !stop.get(); written.incrementAndGet()) {
                persist(() -> map.set(written.get(), written.get() * written.get()));
            }
        }), Background.run(() -> {
            for (; !stop.get(); created.incrementAndGet()) {
                assertNull(once.putIfAbsent(created.get(), created.get() * created.get()));
            }
        }));
        assertTrue(becomesTrue(() -> Math.min(written.get(), created.get()) > 100));
        victim.kill();
        int writtenBefore = written.get();
        int createdBefore = created.get();
        boolean resumed = becomesTrue(
                () -> written.get() > writtenBefore + 100 && created.get() > createdBefore + 100);
        stop.set(true);
        for (Background<Object> writer : writers) {
            writer.result();
        }
        assertTrue(resumed, "the writers did not resume");
        assertEquals(OnEverySetup.squares(written.get()), Map.copyOf(map));
        assertEquals(OnEverySetup.squares(created.get()), Map.copyOf(once));
        assertEquals(written.get(), map.aggregate(Aggregators.count()).intValue());
    }

    @Test
    void locksAndDeadlinesSurvive() throws Exception {
        String held = grid.keyOn(victim, "held", client);
        String leased = grid.keyOn(victim, "leased", client);
        String brief = grid.keyOn(victim, "brief", client);
        IMap<String, String> map = client.getMap("locked");
        IMap<String, String> theirs = bystander.getMap("locked");
        map.lock(held);
        map.lock(held);
        var waiting = new Background<>(() -> theirs.put(held, "theirs")).assertWaiting();
        map.lock(leased, 3, SECONDS);
        map.set(brief, "v", 3, SECONDS);
        victim.kill();

        assertFalse(theirs.tryLock(held));
        persist(() -> map.set(held, "own"));
        map.unlock(held);
        waiting.assertWaiting();
        map.unlock(held);
        assertEquals("own", waiting.result());
        assertTrue(theirs.tryLock(leased, 20, SECONDS), "the lease never ended");
        assertBecomes(null, () -> theirs.get(brief));
    }

    @Test
    void listenersCarryOnWhileTheMemberIsAwayAndOnceItIsBack() throws Exception {
        String topicName = grid.keyOn(victim, "topic", client);
        Heard<Integer, Integer> heard = Heard.on(client.getMap("heard"));
        List<Integer> messages = TopicTest.subscribe(client.getTopic(topicName));
        IMap<Integer, Integer> theirs = bystander.getMap("heard");
        ITopic<Integer> topic = bystander.getTopic(topicName);
        victim.kill();
        assertHeardOnce(heard, theirs, messages, topic, 1000);

        // A client that never knew the victim can listen, and can register a schema.
        HazelcastInstance late = grid.connect(routing, 0);
        IMap<String, GenericRecord> jars = late.getMap("jars");
        Heard<String, GenericRecord> heardLate = Heard.on(jars);
        jars.set("k", Pantry.jar("fig", 1));
        heardLate.expect("ADDED k null " + Pantry.jar("fig", 1));

        victim.start();
        grid.awaitHealth();
        assertBecomes(3, () -> client.getCluster().getMembers().size());
        assertBecomes(3L, () -> client.getPartitionService().getPartitions().stream()
                .map(Partition::getOwner).distinct().count());
        assertHeardOnce(heard, theirs, messages, topic, 2000);
        IMap<String, GenericRecord> there = grid.connect(Routing.SINGLE_MEMBER, 0).getMap("jars");
        assertEquals(List.of(Pantry.jar("fig", 1)), List.copyOf(there.values(equal("grams", 1))));
    }

    /**
     * Events are lost until the client has registered again, so this sends rounds of them until
     * one arrives whole. None may arrive twice.
     */
    private static void assertHeardOnce(Heard<Integer, Integer> heard, IMap<Integer, Integer> map,
            List<Integer> messages, ITopic<Integer> topic, int firstRound) throws Exception {
        List<String> events = new ArrayList<>();
        for (int round = firstRound; round < firstRound + 60; round++) {
            int value = round;
            map.putAll(IntStream.range(0, 50).boxed()
                    .collect(Collectors.toMap(key -> key, key -> value)));
            topic.publish(value);
            Thread.sleep(300);
            while (!heard.isEmpty()) {
                events.addAll(heard.take(1));
            }
            assertEquals(Set.copyOf(events).size(), events.size(), "an event came twice");
            assertEquals(Set.copyOf(messages).size(), messages.size(), "a message came twice");
            if (events.stream().filter(event -> event.endsWith(" " + value)).count() == 50
                    && messages.contains(value)) {
                return;
            }
        }
        fail("No round was heard whole. Messages: " + messages + ", events: " + events.size());
    }

    /** A real member may lose invalidations here, which its client notices a minute later. */
    @Test
    @LarderOnly
    void aNearCacheIsNotLeftStale() throws Exception {
        IMap<Integer, Integer> cached = client.getMap("near-cached");
        IMap<Integer, Integer> writer = bystander.getMap("near-cached");
        Set<Integer> keys = OnEverySetup.squares(600).keySet();
        writer.putAll(OnEverySetup.squares(600));
        NearCacheTest.warm(cached, keys);
        // Each key changes once, so that no later write makes up for a lost invalidation.
        List<CompletableFuture<Void>> writes = new ArrayList<>();
        for (int key : keys) {
            writes.add(writer.setAsync(key, -1).toCompletableFuture());
            if (writes.size() == 400) {
                writes.get(100).join();
                victim.kill();
            }
        }
        writes.forEach(CompletableFuture::join);
        assertBecomes(List.of(), () -> keys.stream().filter(key -> cached.get(key) != -1).toList());

        NearCacheTest.warm(cached, keys);
        victim.start();
        keys.forEach(key -> writer.set(key, -2));
        assertBecomes(List.of(), () -> keys.stream().filter(key -> cached.get(key) != -2).toList());
    }
}
