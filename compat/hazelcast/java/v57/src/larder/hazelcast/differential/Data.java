package larder.hazelcast.differential;

import com.hazelcast.core.HazelcastJsonValue;
import com.hazelcast.nio.serialization.genericrecord.GenericRecord;
import com.hazelcast.nio.serialization.genericrecord.GenericRecordBuilder;
import java.math.BigDecimal;
import java.time.LocalDate;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** The keys and values of one seed's map, and the attributes that queries may ask of them. */
final class Data {
    /** A path, and operands of its own type. */
    record Attribute(String path, List<? extends Comparable<?>> samples) {
    }

    private static final List<Integer> INTS = List.of(-3, 0, 1, 2, 7, 250, Integer.MAX_VALUE);
    /** No two have one hash code, by which a member orders equal values, or else skips them. */
    private static final List<Long> LONGS = List.of(-(1L << 40), -2L, 0L, 2L, 7L, 1L << 34);
    /** Exact in binary, so that a sum does not depend on the order of its terms. */
    private static final List<Double> DOUBLES = List.of(-2.5, 0.0, 0.25, 1.0, 2.0, 7.5, 1e6);
    private static final List<BigDecimal> DECIMALS =
            Stream.of("-1.5", "0", "2", "7.25", "1000000000000000000000.5").map(BigDecimal::new)
                    .toList();
    private static final List<String> WORDS =
            List.of("", "fig", "Fig", "plum", "plum jam", "7", "50%", "a_b", "é", "～", "😀");
    private static final List<Boolean> BOOLEANS = List.of(true, false);
    private static final List<LocalDate> DATES =
            Stream.of("1969-12-31", "2024-02-29", "2030-01-01").map(LocalDate::parse).toList();

    final List<Object> keys;
    final List<Object> values;
    final List<Attribute> attributes = new ArrayList<>();

    private final Dice dice;

    Data(Dice dice) {
        this.dice = dice;
        List<? extends Comparable<?>> keyKind = dice.among(List.of(INTS, LONGS, WORDS));
        keys = List.copyOf(keyKind);
        attributes.add(new Attribute("__key", keyKind));
        if (dice.oneIn(2)) {
            List<? extends Comparable<?>> kind =
                    dice.among(List.of(INTS, LONGS, DOUBLES, DECIMALS, WORDS, BOOLEANS, DATES));
            values = List.copyOf(kind);
            attributes.add(new Attribute("this", kind));
            return;
        }
        boolean json = dice.oneIn(2);
        values = IntStream.range(0, 12).mapToObj(id -> json ? json(id) : compact(id)).toList();
        attributes.addAll(List.of(new Attribute("id", INTS), new Attribute("count", INTS),
                new Attribute("weight", LONGS), new Attribute("price", DOUBLES),
                new Attribute("name", WORDS), new Attribute("sealed", BOOLEANS),
                new Attribute("maker.town", WORDS), new Attribute("tags[any]", WORDS),
                new Attribute("tags[1]", WORDS), new Attribute("sizes[any]", INTS),
                new Attribute("absent", INTS)));
    }

    /** An attribute whose order ties only between equal values. */
    String uniquePath() {
        return attributes.get(1).path();
    }

    /** An operand that may have to be converted to an attribute's type, or cannot be. */
    Comparable<?> anyOperand() {
        Comparable<?> operand =
                dice.among(dice.among(List.of(INTS, LONGS, DOUBLES, DECIMALS, WORDS, BOOLEANS)));
        return dice.oneIn(4) ? operand.toString() : operand;
    }

    private Object json(int id) {
        Supplier<String> word = () -> '"' + dice.among(WORDS) + '"';
        Map<String, Object> fields = new TreeMap<>(Map.of(
                "count", dice.among(INTS), "weight", dice.among(LONGS),
                "price", dice.among(DOUBLES), "name", word.get(), "sealed", dice.among(BOOLEANS),
                "maker", "{\"town\": " + word.get() + "}", "tags", upToThree(word),
                "sizes", upToThree(() -> dice.among(INTS))));
        StringBuilder text = new StringBuilder("{\"id\": " + id);
        fields.forEach((name, value) -> {
            if (!dice.oneIn(12)) {
                text.append(", \"%s\": %s".formatted(name, dice.oneIn(12) ? null : value));
            }
        });
        return new HazelcastJsonValue(text + "}");
    }

    private Object compact(int id) {
        GenericRecord maker = GenericRecordBuilder.compact("maker")
                .setString("town", orNull(dice.among(WORDS))).build();
        return GenericRecordBuilder.compact("item")
                .setInt32("id", id)
                .setInt32("count", dice.among(INTS))
                .setNullableInt64("weight", orNull(dice.among(LONGS)))
                .setFloat64("price", dice.among(DOUBLES))
                .setString("name", orNull(dice.among(WORDS)))
                .setBoolean("sealed", dice.among(BOOLEANS))
                .setGenericRecord("maker", orNull(maker))
                .setArrayOfString("tags",
                        orNull(upToThree(() -> dice.among(WORDS)).toArray(String[]::new)))
                .setArrayOfInt32("sizes",
                        upToThree(() -> dice.among(INTS)).stream().mapToInt(n -> n).toArray())
                .build();
    }

    private <T> List<T> upToThree(Supplier<T> source) {
        return Stream.generate(source).limit(dice.below(4)).toList();
    }

    private <T> T orNull(T value) {
        return dice.oneIn(8) ? null : value;
    }
}
