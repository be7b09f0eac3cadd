package larder.hazelcast;

import com.hazelcast.core.HazelcastJsonValue;
import com.hazelcast.map.IMap;
import com.hazelcast.nio.serialization.genericrecord.GenericRecord;
import com.hazelcast.nio.serialization.genericrecord.GenericRecordBuilder;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** The same six jars as JSON and as Compact records, for queries. */
final class Pantry {
    /** Has no serializer, so the client derives a Compact schema from its fields. */
    record Jar(String fruit, int grams, double price, boolean sealed, Maker maker, String[] tags) {
        HazelcastJsonValue toJson() {
            String quoted = Stream.of(tags).map(Pantry::quote).collect(Collectors.joining(","));
            return new HazelcastJsonValue("""
                    {"fruit": %s, "grams": %s, "price": %s, "sealed": %s,
                     "maker": {"town": %s}, "tags": [%s]}
                    """.formatted(quote(fruit), grams, price, sealed, quote(maker.town), quoted));
        }
    }

    record Maker(String town) {
    }

    enum Format {
        JSON,
        COMPACT
    }

    static final List<Jar> JARS = List.of(
            new Jar("plum", 250, 3.5, true, new Maker("Ely"), new String[] {"red", "sweet"}),
            new Jar("Peach", 500, 6.25, false, new Maker("Ely"), new String[] {"sweet"}),
            new Jar("fig", 125, 4.0, true, new Maker("Rye"), new String[] {"dark", "sweet"}),
            new Jar("pear", 250, 2.75, false, new Maker("Rye"), new String[] {"pale"}),
            new Jar("sloe", 750, 9.0, true, new Maker("Wick"), new String[] {"dark", "sour"}),
            new Jar(null, 1000, 0.5, false, new Maker(null), new String[] {"old"}));

    private Pantry() {
    }

    /** Each jar goes under its place in the list. */
    static IMap<Integer, Object> fill(IMap<Integer, Object> map, Format format) {
        for (int key = 0; key < JARS.size(); key++) {
            map.set(key, format == Format.JSON ? JARS.get(key).toJson() : JARS.get(key));
        }
        return map;
    }

    /** A Compact value that no class describes, so that a reader must fetch its schema. */
    static GenericRecord jar(String fruit, int grams) {
        return GenericRecordBuilder.compact("jar")
                .setString("fruit", fruit).setInt32("grams", grams).build();
    }

    private static String quote(String text) {
        return text == null ? "null" : '"' + text + '"';
    }
}
