package larder.hazelcast;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.hazelcast.core.EntryView;
import com.hazelcast.core.HazelcastJsonValue;
import com.hazelcast.map.IMap;
import com.hazelcast.partition.PartitionAware;
import java.io.Serializable;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.time.Duration;
import java.time.LocalDate;
import java.time.LocalTime;
import java.time.OffsetDateTime;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Date;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import larder.harness.Race;
import org.junit.jupiter.api.Test;

/** Reading and writing, a key at a time and in bulk. */
class MapTest extends OnEverySetup {
    record Order(int customer, int number) implements PartitionAware<Integer>, Serializable {
        @Override
        public Integer getPartitionKey() {
            return customer;
        }
    }

    @Test
    void writesReturnWhatWasThere() {
        IMap<String, String> map = map();
        assertNull(map.get("jam"));
        assertNull(map.put("jam", "plum"));
        assertEquals("plum", map.put("jam", "fig"));
        map.set("jam", "quince");
        assertEquals("quince", theirs().get("jam"));
        assertTrue(map.containsKey("jam"));
        assertEquals("quince", map.remove("jam"));
        assertNull(map.remove("jam"));
        map.putTransient("jam", "sloe", 0, SECONDS);
        assertEquals("sloe", map.get("jam"));
        map.delete("jam");
        map.delete("jam");
        assertFalse(theirs().containsKey("jam"));
    }

    @Test
    void conditionalWritesCompareTheStoredValue() {
        IMap<String, Object> map = map();
        assertNull(map.replace("jars", 1));
        assertFalse(map.replace("jars", 1, 2));
        assertNull(map.putIfAbsent("jars", 1));
        assertEquals(1, map.putIfAbsent("jars", 9));
        assertEquals(1, map.replace("jars", 2));
        assertFalse(map.replace("jars", 2L, 3), "a long is not an int");
        assertTrue(map.replace("jars", 2, 3));
        assertFalse(map.remove("jars", 2));
        assertTrue(map.remove("jars", 3));
        assertTrue(map.isEmpty());
    }

    @Test
    void everyBuiltInTypeServesAsKeyAndValue() {
        List<Object> samples = List.of(true, (byte) 42, (short) 42, '*', 42, 42L, 42f, 42d, "42",
                "", "größe ☃ \0", new UUID(4, 2), new Date(42), BigInteger.TEN.pow(42),
                new BigDecimal("4.20"), LocalDate.of(2042, 4, 2), LocalTime.NOON,
                OffsetDateTime.parse("2042-04-02T04:02:00+02:00"), new ArrayList<>(List.of(4, 2)),
                new HashMap<>(Map.of(4, 2)), Duration.ofDays(42),
                new HazelcastJsonValue("{ \"spaces\" :\t42.0 }"), Pantry.jar("plum", 42));
        samples.forEach(sample -> map().set(sample, sample));
        samples.forEach(sample -> assertEquals(sample, theirs().get(sample)));
        assertEquals(new HashSet<>(samples), new HashSet<>(theirs().keySet()));
    }

    @Test
    void valuesMayBeEmptyOrLarge() {
        byte[] large = new byte[5 << 20];
        new Random(1).nextBytes(large);
        map().set("large", large);
        map().set("empty", new byte[0]);
        IMap<String, byte[]> theirs = theirs();
        assertArrayEquals(large, theirs.get("large"));
        assertArrayEquals(new byte[0], theirs.get("empty"));
    }

    @Test
    void mapsWithSimilarNamesShareNothing() {
        List<String> names = List.of(name, name + " ", name.toUpperCase(Locale.ROOT), name + "@x",
                name + "/../☃", name + "*", "hazelcast:" + name, name + "-".repeat(150));
        names.forEach(each -> client.getMap(each).set("name", each));
        names.forEach(each -> assertEquals(Map.of("name", each), Map.copyOf(other.getMap(each))));
    }

    @Test
    void bulkCallsCoverEveryPartition() {
        IMap<Integer, Integer> map = map();
        Map<Integer, Integer> squares = squares(1500);
        assertTrue(map.isEmpty());
        map.putAll(squares);
        IMap<Integer, Integer> theirs = theirs();
        assertEquals(1500, theirs.size());
        assertFalse(theirs.isEmpty());
        assertEquals(squares, theirs.getAll(squares(1600).keySet()));
        assertEquals(sorted(squares.keySet()), sorted(theirs.keySet()));
        assertEquals(sorted(squares.values()), sorted(theirs.values()));
        assertEquals(squares, Map.copyOf(theirs));
        assertTrue(theirs.containsValue(1499 * 1499));
        assertFalse(theirs.containsValue(2));
        theirs.clear();
        assertEquals(0, map.size());
        assertNull(map.get(7));
    }

    @Test
    void evictingRemoves() {
        IMap<Integer, Integer> map = map();
        map.setAll(squares(20));
        map.flush();
        assertTrue(map.evict(3));
        assertFalse(map.evict(3));
        assertEquals(19, map.size());
        map.evictAll();
        assertTrue(map.isEmpty());
    }

    @Test
    void keysThatNameTheirPartitionAreFoundAgain() throws Exception {
        IMap<Order, Integer> map = map();
        Map<Order, Integer> orders = new HashMap<>();
        IntStream.range(0, 40).forEach(number -> orders.put(new Order(number % 4, number), number));
        map.putAll(orders);
        orders.forEach((order, number) -> assertEquals(number, theirs().get(order)));
        assertEquals(orders, map.getAll(orders.keySet()));
        // The client sends back the bytes of a listed key, with the hash that they came with.
        assertEquals(orders, Map.copyOf(map));
        Heard<Order, Integer> heard = new Heard<>();
        map.addEntryListener(heard, new Order(1, 5), true);
        theirs().remove(new Order(1, 5));
        heard.expect("REMOVED Order[customer=1, number=5] 5 null");
    }

    @Test
    void pipelinedWritesOfAKeyKeepTheirOrder() {
        IMap<String, Integer> map = map();
        map.set("count", -1);
        List<CompletableFuture<Integer>> previous = IntStream.range(0, 500)
                .mapToObj(count -> map.putAsync("count", count).toCompletableFuture()).toList();
        assertEquals(IntStream.range(-1, 499).boxed().toList(),
                previous.stream().map(CompletableFuture::join).toList());
    }

    @Test
    void oneOfSeveralRacersCreatesAKey() throws Exception {
        List<IMap<Integer, Integer>> maps = List.of(map(), theirs());
        for (List<Boolean> won : Race.<Boolean>run(4, 30,
                (racer, round) -> maps.get(racer % 2).putIfAbsent(round, racer) == null)) {
            assertEquals(1, Collections.frequency(won, true));
        }
    }

    @Test
    void racingMergesLoseNoUpdate() throws Exception {
        List<IMap<String, Integer>> maps = List.of(map(), theirs());
        Race.run(4, 25, (racer, round) -> maps.get(racer % 2).merge("count", 1, Integer::sum));
        assertEquals(100, map().get("count"));
    }

    @Test
    void anEntryViewShowsTheEntry() {
        IMap<String, String> map = map();
        assertNull(map.getEntryView("jam"));
        map.set("jam", "plum");
        EntryView<String, String> view = map.getEntryView("jam");
        assertEquals(List.of("jam", "plum"), List.of(view.getKey(), view.getValue()));
        assertEquals(Long.MAX_VALUE, view.getTtl());
        assertEquals(Long.MAX_VALUE, view.getMaxIdle());
        assertEquals(Long.MAX_VALUE, view.getExpirationTime());
        map.set("jam", "fig");
        assertTrue(map.getEntryView("jam").getVersion() > view.getVersion());
    }

    @Test
    void iterationVisitsEachEntryOnce() {
        IMap<Integer, Integer> map = map();
        assertFalse(map.iterator().hasNext());
        map.putAll(squares(1500));
        Map<Integer, Integer> seen = new HashMap<>();
        map.iterator(2).forEachRemaining(
                entry -> assertNull(seen.put(entry.getKey(), entry.getValue())));
        assertEquals(squares(1500), seen);
    }

    @Test
    void iterationMissesNothingWhileTheMapGrows() {
        IMap<Order, Integer> map = map();
        // One customer's orders share a partition, whose table must grow under the cursor.
        Function<Integer, Map<Order, Integer>> hundredFrom = first -> IntStream
                .range(first, first + 100).boxed()
                .collect(Collectors.toMap(number -> new Order(1, number), number -> number));
        map.putAll(hundredFrom.apply(0));
        Set<Integer> seen = new HashSet<>();
        map.iterator(10).forEachRemaining(entry -> {
            assertTrue(seen.add(entry.getValue()), "seen twice: " + entry);
            if (seen.size() <= 15) {
                map.putAll(hundredFrom.apply(100 * seen.size()));
            }
        });
        assertTrue(seen.containsAll(hundredFrom.apply(0).values()));
    }
}
