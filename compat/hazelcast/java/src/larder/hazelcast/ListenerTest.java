package larder.hazelcast;

import static com.hazelcast.query.Predicates.equal;
import static com.hazelcast.query.Predicates.greaterThan;
import static java.util.concurrent.TimeUnit.HOURS;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.hazelcast.cluster.Member;
import com.hazelcast.map.IMap;
import com.hazelcast.map.listener.EntryAddedListener;
import com.hazelcast.map.listener.EntryRemovedListener;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** Entry events, caused by one client and heard by the other. */
class ListenerTest extends OnEverySetup {
    @Test
    void eachChangeIsHeardWithItsValues() throws Exception {
        Heard<String, Integer> heard = Heard.on(map());
        IMap<String, Integer> theirs = theirs();
        theirs.put("k", 1);
        theirs.set("k", 2);
        theirs.replace("k", 2);
        theirs.replace("k", 2, 3);
        theirs.putAll(Map.of("k", 4));
        theirs.remove("k");
        theirs.putIfAbsent("k", 5);
        theirs.delete("k");
        theirs.tryPut("k", 6, 0, SECONDS);
        theirs.evict("k");
        theirs.set("k", 7);
        theirs.remove("k", 7);
        theirs.set("k", 8);
        theirs.removeAll(equal("this", 8));
        heard.expect("ADDED k null 1", "UPDATED k 1 2", "UPDATED k 2 2", "UPDATED k 2 3",
                "UPDATED k 3 4", "REMOVED k 4 null", "ADDED k null 5", "REMOVED k null null",
                "ADDED k null 6", "EVICTED k 6 null", "ADDED k null 7", "REMOVED k 7 null",
                "ADDED k null 8", "REMOVED k 8 null");
    }

    @Test
    void callsThatChangeNoValueAreNotHeard() throws Exception {
        Heard<String, Integer> heard = Heard.on(map());
        IMap<String, Integer> theirs = theirs();
        theirs.clear();
        theirs.remove("k");
        theirs.delete("k");
        theirs.replace("k", 0);
        theirs.set("k", 1);
        theirs.putIfAbsent("k", 0);
        theirs.replace("k", 0, 0);
        theirs.remove("k", 0);
        theirs.setTtl("k", 1, HOURS);
        theirs.lock("k");
        theirs.unlock("k");
        other.getMap(name + "-another").set("k", 0);
        theirs.set("k", 2);
        heard.expect("ADDED k null 1", "UPDATED k 1 2");
        heard.expectNoMore();
    }

    @Test
    void writingOverAnExpiredEntryIsHeardAsTwoEvents() throws Exception {
        Heard<String, Integer> heard = Heard.on(map());
        theirs().set("k", 1, 1, SECONDS);
        Thread.sleep(1010);
        theirs().set("k", 2);
        heard.expect("ADDED k null 1", "EXPIRED k 1 null", "ADDED k null 2");
    }

    @Test
    void emptyingAMapIsOneEventWithACount() throws Exception {
        theirs().putAll(squares(40));
        theirs().lock(0);
        Heard<Integer, Integer> heard = Heard.on(map());
        theirs().clear();
        heard.expect("CLEAR_ALL 39");
        theirs().unlock(0);
        theirs().evictAll();
        heard.expect("EVICT_ALL 1");
        heard.expectNoMore();
    }

    @Test
    void aListenerMayDoWithoutValuesOrSomeKinds() throws Exception {
        IMap<String, Integer> map = map();
        Heard<String, Integer> keysOnly = new Heard<>();
        Heard<String, Integer> removals = new Heard<>();
        map.addEntryListener(keysOnly, false);
        map.addEntryListener((EntryRemovedListener<String, Integer>) removals::entryRemoved, true);
        theirs().set("k", 1);
        theirs().set("k", 2);
        theirs().remove("k");
        keysOnly.expect("ADDED k null null", "UPDATED k null null", "REMOVED k null null");
        removals.expect("REMOVED k 2 null");
    }

    @Test
    void aListenerMayNameAKeyOrAPredicateOrBoth() throws Exception {
        IMap<String, Integer> map = map();
        Heard<String, Integer> key = new Heard<>();
        Heard<String, Integer> large = new Heard<>();
        Heard<String, Integer> both = new Heard<>();
        map.addEntryListener(key, "k", true);
        map.addEntryListener(large, greaterThan("this", 10), true);
        map.addEntryListener(both, greaterThan("this", 10), "k", true);
        theirs().set("j", 50);
        large.expect("ADDED j null 50");
        List.of(1, 20, 2, 30).forEach(value -> theirs().set("k", value));
        theirs().remove("k");
        key.expect("ADDED k null 1", "UPDATED k 1 20", "UPDATED k 20 2", "UPDATED k 2 30",
                "REMOVED k 30 null");
        large.expect("UPDATED k 1 20", "UPDATED k 2 30", "REMOVED k 30 null");
        both.expect("UPDATED k 1 20", "UPDATED k 2 30", "REMOVED k 30 null");
    }

    @Test
    void aPredicateListenerLooksInsideCompactValues() throws Exception {
        Heard<String, Object> heard = new Heard<>();
        this.<String, Object>map().addEntryListener(heard, equal("fruit", "fig"), false);
        theirs().set("k", Pantry.jar("plum", 1));
        theirs().set("k", Pantry.jar("fig", 1));
        heard.expect("UPDATED k null null");
    }

    @Test
    void everyPartitionIsHeardOnce() throws Exception {
        Heard<Integer, Integer> heard = Heard.on(map());
        theirs().putAll(squares(1500));
        heard.expectUnordered(IntStream.range(0, 1500)
                .mapToObj(key -> "ADDED " + key + " null " + key * key).toArray(String[]::new));
        heard.expectNoMore();
    }

    @Test
    void aRemovedListenerHearsNothing() throws Exception {
        IMap<String, Integer> map = map();
        Heard<String, Integer> removed = new Heard<>();
        UUID registration = map.addEntryListener(removed, true);
        Heard<String, Integer> kept = Heard.on(map);
        assertTrue(map.removeEntryListener(registration));
        theirs().set("k", 1);
        kept.expect("ADDED k null 1");
        removed.expectNoMore();
    }

    @Test
    void anEventNamesAMember() throws Exception {
        CompletableFuture<Member> source = new CompletableFuture<>();
        map().addEntryListener(
                (EntryAddedListener<?, ?>) event -> source.complete(event.getMember()), false);
        theirs().set("k", 1);
        assertTrue(client.getCluster().getMembers().contains(source.get()));
    }
}
