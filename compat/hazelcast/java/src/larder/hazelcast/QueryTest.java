package larder.hazelcast;

import static com.hazelcast.query.Predicates.alwaysFalse;
import static com.hazelcast.query.Predicates.alwaysTrue;
import static com.hazelcast.query.Predicates.and;
import static com.hazelcast.query.Predicates.between;
import static com.hazelcast.query.Predicates.equal;
import static com.hazelcast.query.Predicates.greaterEqual;
import static com.hazelcast.query.Predicates.greaterThan;
import static com.hazelcast.query.Predicates.ilike;
import static com.hazelcast.query.Predicates.in;
import static com.hazelcast.query.Predicates.lessEqual;
import static com.hazelcast.query.Predicates.lessThan;
import static com.hazelcast.query.Predicates.like;
import static com.hazelcast.query.Predicates.multiPartitionPredicate;
import static com.hazelcast.query.Predicates.not;
import static com.hazelcast.query.Predicates.notEqual;
import static com.hazelcast.query.Predicates.or;
import static com.hazelcast.query.Predicates.pagingPredicate;
import static com.hazelcast.query.Predicates.partitionPredicate;
import static com.hazelcast.query.Predicates.regex;
import static com.hazelcast.query.Predicates.sql;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import com.hazelcast.config.IndexType;
import com.hazelcast.map.IMap;
import com.hazelcast.nio.serialization.genericrecord.GenericRecord;
import com.hazelcast.nio.serialization.genericrecord.GenericRecordBuilder;
import com.hazelcast.query.PagingPredicate;
import com.hazelcast.query.Predicate;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Predicates and paging, over built-in types, JSON and Compact. */
class QueryTest extends OnEverySetup {
    private static void assertFinds(
            IMap<Integer, Object> map, Predicate<Integer, Object> predicate, Integer... keys) {
        assertEquals(List.of(keys), sorted(map.keySet(predicate)), predicate.toString());
    }

    private IMap<Integer, Object> jars(Pantry.Format format) {
        Pantry.fill(other.getMap(name + format), format);
        return client.getMap(name + format);
    }

    @ParameterizedTest
    @EnumSource
    void fieldsAreCompared(Pantry.Format format) {
        IMap<Integer, Object> map = jars(format);
        assertFinds(map, equal("grams", 250), 0, 3);
        assertFinds(map, equal("grams", "250"), 0, 3);
        assertFinds(map, notEqual("grams", 250L), 1, 2, 4, 5);
        assertFinds(map, greaterThan("price", 4.0), 1, 4);
        assertFinds(map, greaterEqual("price", 4), 1, 2, 4);
        assertFinds(map, lessThan("fruit", "pear"), 1, 2);
        assertFinds(map, lessEqual("fruit", "pear"), 1, 2, 3);
        assertFinds(map, between("grams", 250, 500), 0, 1, 3);
        assertFinds(map, in("fruit", "fig", "sloe", "kiwi"), 2, 4);
        assertFinds(map, equal("sealed", true), 0, 2, 4);
        assertFinds(map, equal("fruit", null), 5);
        assertFinds(map, equal("colour", "red"));
    }

    @ParameterizedTest
    @EnumSource
    void textIsMatched(Pantry.Format format) {
        IMap<Integer, Object> map = jars(format);
        assertFinds(map, like("fruit", "p%"), 0, 3);
        assertFinds(map, like("fruit", "_l__"), 0, 4);
        assertFinds(map, ilike("fruit", "PEA%"), 1, 3);
        assertFinds(map, regex("fruit", "[a-z]{3}"), 2);
        assertFinds(map, regex("fruit", "(?i)p\\w+[hm]"), 0, 1);
    }

    @ParameterizedTest
    @EnumSource
    void pathsReachIntoRecordsAndArrays(Pantry.Format format) {
        IMap<Integer, Object> map = jars(format);
        assertFinds(map, equal("maker.town", "Rye"), 2, 3);
        assertFinds(map, equal("tags[0]", "sweet"), 1);
        assertFinds(map, equal("tags[any]", "sweet"), 0, 1, 2);
        assertFinds(map, equal("tags[7]", "sweet"));
        assertFinds(map, greaterThan("__key", 3), 4, 5);
    }

    @ParameterizedTest
    @EnumSource
    void predicatesCombine(Pantry.Format format) {
        IMap<Integer, Object> map = jars(format);
        map.addIndex(IndexType.SORTED, "grams");
        assertFinds(map, and(equal("sealed", true), lessThan("grams", 500)), 0, 2);
        assertFinds(map, or(equal("fruit", "fig"), not(lessThan("grams", 750))), 2, 4, 5);
        assertFinds(map, alwaysTrue(), 0, 1, 2, 3, 4, 5);
        assertFinds(map, alwaysFalse());
        assertFinds(map, sql("sealed AND (grams > 500 OR maker.town = 'Ely')"), 0, 4);
        assertFinds(map, sql("fruit NOT LIKE 'p%' and grams between 100 and 600"), 1, 2);
        assertFinds(map, sql("fruit IN (plum, 'fig') OR fruit = null"), 0, 2, 5);
        assertFinds(map, partitionPredicate(3, equal("grams", 250)), 3);
        // Set.of would be sent in Java's own serialization, which takes a JVM to read.
        Set<Integer> keys = new HashSet<>(Set.of(1, 3));
        assertFinds(map, multiPartitionPredicate(keys, alwaysTrue()), 1, 3);
    }

    @Test
    void aQueryReturnsKeysOrValuesOrEntriesOrRemovesThem() {
        IMap<Integer, Integer> map = map();
        map.putAll(squares(1500));
        assertEquals(List.of(4, 9, 16), sorted(map.values(between("this", 2, 20))));
        assertEquals(Map.of(1499, 1499 * 1499).entrySet(),
                Set.copyOf(map.entrySet(sql("__key >= 1499"))));
        assertEquals(1490, map.keySet(greaterEqual("this", 100)).size());
        map.removeAll(greaterEqual("this", 100));
        assertEquals(squares(10), Map.copyOf(theirs()));
    }

    @Test
    void keysMayBeRecordsAndValuesOpaque() {
        IMap<Object, Duration> map = map();
        map.set(Pantry.jar("plum", 250), Duration.ofDays(1));
        map.set(Pantry.jar("fig", 125), Duration.ofDays(2));
        assertEquals(List.of(Duration.ofDays(2)),
                List.copyOf(map.values(equal("__key.fruit", "fig"))));
    }

    @Test
    void aSchemaMayGainAField() {
        IMap<Integer, Object> map = map();
        map.set(0, Pantry.jar("plum", 250));
        theirs().set(1, GenericRecordBuilder.compact("jar").setString("fruit", "plum")
                .setInt32("grams", 500).setInt64("batch", 7).build());
        assertFinds(map, equal("fruit", "plum"), 0, 1);
        assertFinds(map, equal("batch", 7), 1);
        assertEquals(7, ((GenericRecord) map.get(1)).getInt64("batch"));
    }

    @Test
    void pagesGoForwardsAndBackAndMayBeSkipped() {
        IMap<Integer, Integer> map = map();
        IntStream.range(0, 12).forEach(key -> map.set(key, 100 - key));
        PagingPredicate<Integer, Integer> keys = pagingPredicate(greaterThan("__key", 1), 4);
        assertEquals(List.of(2, 3, 4, 5), List.copyOf(map.keySet(keys)));
        keys.nextPage();
        assertEquals(List.of(6, 7, 8, 9), List.copyOf(map.keySet(keys)));
        keys.nextPage();
        assertEquals(List.of(10, 11), List.copyOf(map.keySet(keys)));
        keys.nextPage();
        assertEquals(List.of(), List.copyOf(map.keySet(keys)));
        keys.setPage(1);
        assertEquals(List.of(6, 7, 8, 9), List.copyOf(map.keySet(keys)));

        PagingPredicate<Integer, Integer> values = pagingPredicate(3);
        values.setPage(2);
        assertEquals(List.of(95, 96, 97), List.copyOf(map.values(values)));
        assertEquals(List.of(Map.entry(0, 100), Map.entry(1, 99)),
                List.copyOf(map.entrySet(pagingPredicate(2))));
    }

    @Test
    void pagesOfEqualValuesMissNothing() {
        IMap<String, Integer> map = map();
        IntStream.range(0, 20).forEach(number -> map.set("key" + number, number % 2));
        PagingPredicate<String, Integer> pages = pagingPredicate(3);
        List<Integer> seen = new ArrayList<>();
        while (seen.addAll(map.values(pages))) {
            pages.nextPage();
        }
        assertEquals(sorted(map.values()), seen);
    }

    @Test
    void aQueryThatMakesNoSenseFails() {
        IMap<Integer, Object> map = jars(Pantry.Format.COMPACT);
        assertThrows(IllegalArgumentException.class, () -> map.keySet(equal("grams", "heavy")));
        assertThrows(IllegalArgumentException.class, () -> map.values(pagingPredicate(2)));
    }
}
