package larder.hazelcast.differential;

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
import static com.hazelcast.query.Predicates.not;
import static com.hazelcast.query.Predicates.notEqual;
import static com.hazelcast.query.Predicates.or;
import static com.hazelcast.query.Predicates.regex;
import static com.hazelcast.query.Predicates.sql;

import com.hazelcast.aggregation.Aggregator;
import com.hazelcast.aggregation.Aggregators;
import com.hazelcast.projection.Projection;
import com.hazelcast.projection.Projections;
import com.hazelcast.query.Predicate;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.Function;
import java.util.function.Supplier;
import larder.hazelcast.differential.Data.Attribute;

/** Random predicates, aggregators and projections. */
final class Queries {
    /** A thing to send, with words for it, as aggregators and projections have none. */
    record Named<T>(String text, T thing) {
    }

    private static final List<String> LIKES =
            List.of("%", "", "_", "f%", "%m", "%u%", "_ig", "FIG", "50\\%", "a\\_b", "p.um", "É");
    private static final List<String> REGEXES =
            List.of(".*", ".", "ig", "[fF]ig", "(?i)PLUM.*", "\\d+%?", "\\w+", "fig|plum");

    private static final Map<String, Function<String, Aggregator<Object, ?>>> AGGREGATORS =
            new TreeMap<>(Map.ofEntries(
                    Map.entry("count", Aggregators::count),
                    Map.entry("distinct", Aggregators::distinct),
                    Map.entry("comparableMax", Aggregators::comparableMax),
                    Map.entry("comparableMin", Aggregators::comparableMin),
                    Map.entry("integerSum", Aggregators::integerSum),
                    Map.entry("integerAvg", Aggregators::integerAvg),
                    Map.entry("longSum", Aggregators::longSum),
                    Map.entry("longAvg", Aggregators::longAvg),
                    Map.entry("doubleSum", Aggregators::doubleSum),
                    Map.entry("doubleAvg", Aggregators::doubleAvg),
                    Map.entry("bigDecimalSum", Aggregators::bigDecimalSum),
                    Map.entry("fixedPointSum", Aggregators::fixedPointSum),
                    Map.entry("floatingPointSum", Aggregators::floatingPointSum),
                    Map.entry("numberAvg", Aggregators::numberAvg)));

    private final Dice dice;
    private final Data data;

    Queries(Dice dice, Data data) {
        this.dice = dice;
        this.data = data;
    }

    /**
     * May not fit the data, but then has only one comparison: of two faults, a member reports
     * whichever it meets first.
     */
    Predicate<Object, Object> anyPredicate() {
        return dice.oneIn(4) ? comparison(attribute().path(), data::anyOperand, true) : predicate();
    }

    Predicate<Object, Object> predicate() {
        return dice.oneIn(5) ? sql(where(2)) : tree(2);
    }

    Named<Aggregator<Object, ?>> aggregator() {
        Attribute attribute = attribute();
        String path = attribute.path();
        List<String> kinds = new ArrayList<>(AGGREGATORS.keySet());
        if (!dice.oneIn(5)) {
            kinds.removeIf(kind -> !fits(kind, attribute.samples().get(0)));
        }
        String kind = dice.among(kinds);
        return new Named<>(kind + "(" + path + ")", AGGREGATORS.get(kind).apply(path));
    }

    Named<Projection<Object, ?>> projection() {
        List<String> paths = dice.several(3, () -> attribute().path().replace("[any]", "[0]"));
        return new Named<>(paths.toString(), paths.size() == 1
                ? Projections.singleAttribute(paths.get(0))
                : Projections.multiAttribute(paths.toArray(String[]::new)));
    }

    private Predicate<Object, Object> tree(int depth) {
        Supplier<Predicate<?, ?>[]> branches =
                () -> dice.several(3, () -> tree(depth - 1)).toArray(Predicate<?, ?>[]::new);
        Attribute attribute = attribute();
        return switch (depth == 0 ? -1 : dice.below(8)) {
            case 0 -> and(branches.get());
            case 1 -> or(branches.get());
            case 2 -> not(tree(depth - 1));
            default -> comparison(
                    attribute.path(), () -> dice.among(attribute.samples()), isText(attribute));
        };
    }

    private Predicate<Object, Object> comparison(
            String path, Supplier<Comparable<?>> operand, boolean withPatterns) {
        return switch (dice.below(withPatterns ? 12 : 9)) {
            case 0 -> equal(path, operand.get());
            case 1 -> notEqual(path, operand.get());
            case 2 -> dice.oneIn(2) ? equal(path, null) : notEqual(path, null);
            case 3 -> greaterThan(path, operand.get());
            case 4 -> greaterEqual(path, operand.get());
            case 5 -> lessThan(path, operand.get());
            case 6 -> lessEqual(path, operand.get());
            case 7 -> between(path, operand.get(), operand.get());
            case 8 -> in(path, dice.several(4, operand).toArray(Comparable<?>[]::new));
            case 9 -> like(path, dice.among(LIKES));
            case 10 -> ilike(path, dice.among(LIKES));
            default -> regex(path, dice.among(REGEXES));
        };
    }

    private String where(int depth) {
        Attribute attribute = attribute();
        String path = attribute.path();
        Supplier<String> literal = () -> dice.among(attribute.samples()).toString();
        Supplier<String> operand = isText(attribute) ? () -> "'" + literal.get() + "'" : literal;
        String maybeNot = dice.oneIn(3) ? " NOT" : "";
        return switch (depth == 0 ? 4 + dice.below(5) : dice.below(9)) {
            case 0 -> where(depth - 1) + " AND " + where(depth - 1);
            case 1 -> where(depth - 1) + " or " + where(depth - 1);
            case 2 -> "(" + where(depth - 1) + ")";
            case 3 -> "NOT (" + where(depth - 1) + ")";
            case 4 -> path + maybeNot + " BETWEEN " + operand.get() + " AND " + operand.get();
            case 5 -> path + maybeNot + " IN (" + String.join(",", dice.several(3, operand)) + ")";
            case 6 -> isText(attribute)
                    ? path + maybeNot + " LIKE '" + dice.among(LIKES) + "'" : path + " = null";
            default -> path + dice.among(List.of("=", " != ", " < ", "<=", " > ", " >= ", " <> "))
                    + operand.get();
        };
    }

    private Attribute attribute() {
        return dice.among(data.attributes);
    }

    private static boolean fits(String aggregator, Object sample) {
        String type = sample.getClass().getSimpleName().toLowerCase(Locale.ROOT);
        return aggregator.toLowerCase(Locale.ROOT).startsWith(type)
                || !aggregator.matches(".*(Sum|Avg)")
                || sample instanceof Number && aggregator.matches("(f|number).*");
    }

    private static boolean isText(Attribute attribute) {
        return attribute.samples().get(0) instanceof String;
    }
}
