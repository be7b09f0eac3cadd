package larder.hazelcast.differential;

import static java.util.concurrent.TimeUnit.HOURS;

import com.hazelcast.core.EntryView;
import java.util.List;

/** Where Larder differs from a real member on purpose. */
final class Differences {
    private Differences() {
    }

    /** What Larder should have answered, given both answers. */
    static String allowFor(Call call, String real, String larder) {
        // With a real member on both sides, there is nothing to allow for.
        if (System.getenv().containsKey("AGAINST_JAR")) {
            return real;
        }
        return switch (real) {
            // A member lets a failed cast or a null escape when a query does not fit the data.
            // Larder says what did not fit, with the exception that is meant for that.
            case "throws ClassCastException", "throws NullPointerException" ->
                "throws QueryException";
            // An operand is no number, or no date. The protocol has no code for Java's exceptions.
            case "throws NumberFormatException", "throws UndefinedErrorCodeException" ->
                "throws IllegalArgumentException";
            // A member cannot project a path through a null Compact record. Larder gives null.
            case "throws HazelcastSerializationException" ->
                call.text().contains(": project ") && larder.contains("null") ? larder : real;
            default -> real;
        };
    }

    /**
     * The parts of an entry view that must agree. Larder keeps a deadline, and so shows the TTL
     * that remains; in whole hours that is the one given. Its version is the revision, which
     * rises but does not count from 0. Cost, hits and times are each server's own.
     */
    static List<Object> comparedParts(EntryView<?, ?> view) {
        long hoursToLive = Math.round((double) view.getTtl() / HOURS.toMillis(1));
        return List.of(view.getKey(), view.getValue(), hoursToLive, view.getMaxIdle());
    }
}
