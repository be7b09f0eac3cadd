package larder.hazelcast;

import static com.hazelcast.query.Predicates.equal;
import static java.util.concurrent.TimeUnit.DAYS;
import static java.util.concurrent.TimeUnit.HOURS;
import static java.util.concurrent.TimeUnit.SECONDS;
import static larder.harness.Eventually.assertBecomes;
import static larder.harness.Eventually.becomesTrue;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.hazelcast.config.InvalidConfigurationException;
import com.hazelcast.config.MapConfig;
import com.hazelcast.core.EntryEvent;
import com.hazelcast.core.EntryView;
import com.hazelcast.map.IMap;
import com.hazelcast.map.listener.EntryEvictedListener;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** TTL, max-idle and eviction, from a call's arguments and from the settings in maps.toml. */
class ExpiryTest extends OnEverySetup {
    @Test
    void everyWriteThatTakesATtlExpiresUnread() throws Exception {
        IMap<String, String> map = map();
        Heard<String, String> heard = new Heard<>() {
            @Override
            public void entryAdded(EntryEvent<String, String> event) {
                // On a slow machine these would mingle with the expiries.
            }
        };
        map.addEntryListener(heard, true);
        map.set("kept", "v");
        map.set("setTtl", "v");
        map.put("put", "v", 1, SECONDS);
        map.set("set", "v", 1, SECONDS);
        map.putIfAbsent("putIfAbsent", "v", 1, SECONDS);
        map.putTransient("putTransient", "v", 1, SECONDS);
        map.put("putIdle", "v", 0, SECONDS, 1, SECONDS);
        map.set("setIdle", "v", 1, HOURS, 1, SECONDS);
        map.putIfAbsent("putIfAbsentIdle", "v", 1, SECONDS, 1, HOURS);
        map.putTransient("putTransientIdle", "v", 0, SECONDS, 1, SECONDS);
        assertTrue(map.setTtl("setTtl", 1, SECONDS));
        assertFalse(map.setTtl("absent", 1, SECONDS));
        heard.expectUnordered(Stream.of("put", "set", "putIfAbsent", "putTransient", "setTtl",
                        "putIdle", "setIdle", "putIfAbsentIdle", "putTransientIdle")
                .map(key -> "EXPIRED " + key + " v null").toArray(String[]::new));
        assertEquals(Map.of("kept", "v"), Map.copyOf(theirs()));
        assertEquals(1, map.size());
    }

    @Test
    void anExpiredEntryIsGoneAtOnce() throws Exception {
        IMap<String, String> map = map();
        for (String key : List.of("get", "containsKey", "putIfAbsent", "replace", "listed")) {
            map.set(key, "old", 1, SECONDS);
        }
        Thread.sleep(1050);
        assertEquals(Set.of(), map.keySet(equal("this", "old")));
        assertNull(map.get("get"));
        assertFalse(map.containsKey("containsKey"));
        assertNull(map.putIfAbsent("putIfAbsent", "new"));
        assertNull(map.replace("replace", "new"));
        assertEquals(Map.of("putIfAbsent", "new"), Map.copyOf(map));
    }

    @Test
    void aLaterWriteDropsTheTtl() throws Exception {
        IMap<String, String> map = map();
        List<String> keys = List.of("put", "putAll", "replace", "setTtl");
        keys.forEach(key -> map.set(key, "old", 1, HOURS, 1, HOURS));
        map.put("put", "new");
        map.putAll(Map.of("putAll", "new"));
        map.replace("replace", "new");
        map.setTtl("setTtl", 0, SECONDS);
        for (String key : keys) {
            assertEquals(Long.MAX_VALUE, map.getEntryView(key).getExpirationTime(), key);
        }
    }

    @Test
    void anEntryViewShowsTheEarlierDeadline() {
        IMap<String, String> map = map();
        long before = System.currentTimeMillis();
        map.set("jam", "plum", 2, HOURS, 1, HOURS);
        EntryView<String, String> view = map.getEntryView("jam");
        assertTtl(HOURS.toMillis(2), view);
        assertEquals(HOURS.toMillis(1), view.getMaxIdle());
        assertEquals(before + HOURS.toMillis(1), view.getExpirationTime(), 30_000.0);
    }

    @Test
    void extremeTtlsMeanNever() throws Exception {
        IMap<String, String> map = map();
        map.set("huge", "v", Long.MAX_VALUE, DAYS, Long.MAX_VALUE, DAYS);
        map.set("negative", "v", -1, SECONDS);
        map.set("brief", "v", 1, SECONDS);
        assertBecomes(Set.of("huge", "negative"), () -> Set.copyOf(map.keySet()));
    }

    @Test
    void readsHoldOffMaxIdleButNotTheTtl() throws Exception {
        IMap<String, String> map = client.getMap("idle-" + name);
        List.of("get", "containsKey", "getAll", "putIfAbsent").forEach(key -> map.set(key, "v"));
        map.set("ttl", "v", 4, SECONDS);
        map.set("unread", "v");
        do {
            assertEquals("v", map.get("get"));
            assertTrue(map.containsKey("containsKey"));
            assertEquals(Map.of("getAll", "v"), map.getAll(Set.of("getAll")));
            assertEquals("v", map.putIfAbsent("putIfAbsent", "new"));
            Thread.sleep(100);
        } while (map.containsKey("ttl"));
        assertBecomes(null, () -> map.getEntryView("unread"));
    }

    @Test
    void aMapsTtlAppliesUnlessTheWriteHasItsOwn() throws Exception {
        IMap<String, String> exempt = client.getMap("brief-in-name-only");
        exempt.set(name, "v");
        IMap<String, String> map = client.getMap("brief-" + name);
        map.set("never", "v", 0, SECONDS);
        map.set("longer", "v", 1, HOURS);
        map.set("plain", "v");
        map.putAll(Map.of("bulk", "v"));
        assertBecomes(Set.of("never", "longer"), () -> Set.copyOf(map.keySet()));
        assertEquals("v", exempt.get(name));
    }

    @Test
    void aClientMayConfigureAMap() throws Exception {
        MapConfig config = new MapConfig(name + "-*").setTimeToLiveSeconds(1);
        client.getConfig().addMapConfig(config);
        other.getConfig().addMapConfig(config);
        assertThrows(InvalidConfigurationException.class, () -> other.getConfig()
                .addMapConfig(new MapConfig(config).setTimeToLiveSeconds(9)));
        IMap<Integer, Integer> map = other.getMap(name + "-configured");
        map.set(-1, 1, 0, SECONDS);
        map.putAll(squares(30));
        assertBecomes(Set.of(-1), () -> Set.copyOf(map.keySet()));
    }

    @Test
    @LarderOnly
    void aFullMapEvictsAndSaysSo() throws Exception {
        IMap<Integer, Integer> map = client.getMap("small-" + name);
        Set<Integer> evicted = ConcurrentHashMap.newKeySet();
        map.addEntryListener((EntryEvictedListener<Integer, Integer>) event -> {
            if (event.getOldValue() == event.getKey() * event.getKey()) {
                evicted.add(event.getKey());
            }
        }, true);
        map.set(-1, 1);
        map.lock(-1);
        map.putAll(squares(1000));
        assertTrue(becomesTrue(() -> map.size() <= 300));
        assertTrue(map.size() > 200, "too much was evicted: " + map.size());
        assertTrue(map.containsKey(-1), "a locked entry was evicted");
        Set<Integer> gone = new HashSet<>(squares(1000).keySet());
        gone.removeAll(map.keySet());
        assertBecomes(gone, () -> evicted);
    }
}
