package larder.hazelcast;

import static com.hazelcast.query.Predicates.equal;
import static com.hazelcast.query.Predicates.greaterEqual;
import static java.util.concurrent.TimeUnit.HOURS;
import static java.util.concurrent.TimeUnit.SECONDS;
import static larder.harness.Eventually.assertBecomes;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.hazelcast.config.MapConfig;
import com.hazelcast.core.DistributedObject;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import com.hazelcast.nio.serialization.genericrecord.GenericRecord;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import larder.harness.Larder;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.api.parallel.ResourceLock;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Every member is killed at once, and started again. */
@LarderOnly
@ResourceLock("one restart or join at a time")
class RestartTest {
    @RegisterExtension
    final Grid grid = new Grid();

    @ParameterizedTest
    @EnumSource
    void everythingIsStillThere(Setup setup) throws Exception {
        grid.start(setup.size);
        HazelcastInstance before = grid.connect(setup.routing, 0);
        before.getMap("squares").putAll(OnEverySetup.squares(1000));
        before.getMap("squares").removeAll(greaterEqual("__key", 900));
        before.getMap("jars").set(1, Pantry.jar("plum", 250));
        before.getMap("jars").set(2, Pantry.jar("fig", 125), 1, HOURS);
        Pantry.fill(before.getMap("json"), Pantry.Format.JSON);
        before.getMap("cleared").putAll(OnEverySetup.squares(50));
        before.getMap("cleared").clear();
        before.getMap("destroyed").putAll(OnEverySetup.squares(50));
        before.getMap("destroyed").destroy();
        before.getConfig().addMapConfig(new MapConfig("configured").setTimeToLiveSeconds(600));
        before.getMap("jars").set(3, Pantry.jar("sloe", 1), 1, SECONDS);
        // A client that stayed would send its schemas and its objects' names again.
        before.shutdown();
        killAll();
        grid.start(setup.size);

        HazelcastInstance after = grid.connect(setup.routing, 1);
        assertEquals(Set.of("squares", "jars", "json", "cleared"), after.getDistributedObjects()
                .stream().map(DistributedObject::getName).collect(Collectors.toSet()));
        assertEquals(OnEverySetup.squares(900), Map.copyOf(after.getMap("squares")));
        IMap<Integer, GenericRecord> jars = after.getMap("jars");
        assertEquals(Set.of(2), jars.keySet(equal("fruit", "fig")));
        assertEquals(Pantry.jar("plum", 250), jars.get(1));
        OnEverySetup.assertTtl(HOURS.toMillis(1), jars.getEntryView(2));
        assertBecomes(null, () -> jars.get(3));
        assertEquals(Pantry.JARS.get(4).toJson(), after.getMap("json").get(4));
        assertEquals(0, after.getMap("cleared").size());
        assertEquals(0, after.getMap("destroyed").size());
        after.getMap("configured").set(1, 1);
        OnEverySetup.assertTtl(600_000, after.getMap("configured").getEntryView(1));
    }

    @ParameterizedTest
    @EnumSource
    void aClientCarriesOnWithItsLockAndAFreshNearCache(Setup setup) throws Exception {
        grid.start(setup.size);
        // Slow to reconnect, so that the write below is likely to be made while it is away.
        HazelcastInstance client = grid.connect(setup.routing, 0, config -> config
                .getConnectionStrategyConfig().getConnectionRetryConfig()
                .setInitialBackoffMillis(3000).setMultiplier(1));
        IMap<Integer, Integer> cached = client.getMap("near-cached");
        cached.putAll(OnEverySetup.squares(20));
        cached.lock(99);
        NearCacheTest.warm(cached, OnEverySetup.squares(20).keySet());
        killAll();
        grid.start(setup.size);

        IMap<Integer, Integer> theirs = grid.connect(setup.routing, 1).getMap("near-cached");
        theirs.set(1, -1);
        assertFalse(theirs.tryLock(99));
        assertBecomes(-1, () -> cached.get(1));
        cached.unlock(99);
        assertTrue(theirs.tryLock(99));
        NearCacheTest.warm(cached, Set.of(2));
        theirs.set(2, -1);
        assertBecomes(-1, () -> cached.get(2));
    }

    private void killAll() throws InterruptedException {
        for (Larder member : grid.members()) {
            member.kill();
        }
    }
}
