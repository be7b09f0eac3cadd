package larder.hazelcast;

import static com.hazelcast.query.Predicates.equal;
import static com.hazelcast.query.Predicates.greaterThan;
import static com.hazelcast.query.Predicates.lessThan;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;

import com.hazelcast.aggregation.Aggregators;
import com.hazelcast.map.IMap;
import com.hazelcast.projection.Projections;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Aggregations and projections, over built-in types, JSON and Compact. */
class AggregationTest extends OnEverySetup {
    @Test
    void numbersAreSummedOverEveryPartition() {
        IMap<Integer, Integer> map = map();
        map.putAll(squares(1000));
        assertEquals(1000, map.aggregate(Aggregators.count()));
        assertEquals(332_833_500, map.aggregate(Aggregators.integerSum()));
        assertEquals(332_833.5, map.aggregate(Aggregators.integerAvg()));
        assertEquals(499_500, map.aggregate(Aggregators.fixedPointSum("__key")));
        assertEquals(998_001, map.aggregate(Aggregators.integerMax()));
        assertEquals(16, map.aggregate(Aggregators.integerMin(), greaterThan("this", 9)));
    }

    @Test
    void bigNumbersKeepEveryDigit() {
        IMap<Integer, BigDecimal> decimals = map();
        decimals.putAll(Map.of(1, new BigDecimal("0.10"), 2, new BigDecimal("1e30")));
        assertEquals(new BigDecimal("1000000000000000000000000000000.10"),
                decimals.aggregate(Aggregators.bigDecimalSum()));
        IMap<Integer, BigInteger> integers = client.getMap(name + "-integers");
        integers.putAll(Map.of(1, BigInteger.TEN.pow(30), 2, BigInteger.ONE));
        assertEquals(new BigDecimal("500000000000000000000000000000.5"),
                integers.aggregate(Aggregators.bigIntegerAvg()));
    }

    @Test
    void nothingSumsToZeroAndHasNoAverage() {
        IMap<Integer, Long> map = map();
        assertEquals(0, map.aggregate(Aggregators.count()));
        assertEquals(0, map.aggregate(Aggregators.longSum()));
        assertNull(map.aggregate(Aggregators.longAvg()));
        assertNull(map.aggregate(Aggregators.longMax()));
        assertEquals(Set.of(), Set.copyOf(map.aggregate(Aggregators.distinct())));
    }

    @ParameterizedTest
    @EnumSource
    void fieldsAreAggregated(Pantry.Format format) {
        IMap<Integer, Object> map = Pantry.fill(client.getMap(name + format), format);
        assertEquals(2875, map.aggregate(Aggregators.fixedPointSum("grams")));
        assertEquals(26, map.aggregate(Aggregators.doubleSum("price")));
        assertEquals(5.5, map.aggregate(Aggregators.numberAvg("price"), equal("sealed", true)));
        assertEquals("sloe", map.aggregate(Aggregators.comparableMax("fruit")));
        assertEquals(9, map.aggregate(Aggregators.count("tags[any]")));
        assertEquals(Set.of("Ely", "Rye"), Set.copyOf(
                map.aggregate(Aggregators.distinct("maker.town"), lessThan("grams", 600))));
        Map.Entry<Integer, Object> dearest = map.aggregate(Aggregators.maxBy("price"));
        Map.Entry<Integer, Object> lightest = map.aggregate(Aggregators.minBy("grams"));
        assertEquals(List.of(4, 2), List.of(dearest.getKey(), lightest.getKey()));
    }

    @ParameterizedTest
    @EnumSource
    void fieldsAreProjected(Pantry.Format format) {
        IMap<Integer, Object> map = Pantry.fill(client.getMap(name + format), format);
        Collection<Double> prices = map.project(Projections.singleAttribute("price"));
        assertEquals(List.of(0.5, 2.75, 3.5, 4.0, 6.25, 9.0), sorted(prices));
        Collection<Object[]> rows = map.project(
                Projections.multiAttribute("__key", "fruit", "sealed", "maker.town"),
                greaterThan("grams", 600));
        assertEquals(List.of("[4, sloe, true, Wick]", "[5, null, false, null]"),
                sorted(rows.stream().map(Arrays::toString).toList()));
    }

    @Test
    void theIdentityProjectionGivesEntries() {
        IMap<Integer, Integer> map = map();
        map.putAll(squares(5));
        Collection<Map.Entry<Integer, Integer>> entries =
                map.project(Projections.identity(), equal("this", 9));
        assertEquals(List.of("3=9"),
                entries.stream().map(entry -> entry.getKey() + "=" + entry.getValue()).toList());
    }
}
