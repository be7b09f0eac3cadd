package larder.hazelcast.differential;

import static java.util.concurrent.TimeUnit.HOURS;

import com.hazelcast.core.EntryView;
import java.util.List;

/** Where Larder differs from a real member on purpose. */
final class Differences {
    private Differences() {
    }

    /** What Larder must answer, given the real member's answer. */
    static String allowFor(String outcome) {
        return switch (outcome) {
            // A member lets a failed cast or a null escape when a query does not fit the data.
            // Larder says what did not fit, with the exception that is meant for that.
            case "throws ClassCastException", "throws NullPointerException" ->
                "throws QueryException";
            // The protocol has no error code for this subclass, so only Java would tell them apart.
            case "throws NumberFormatException" -> "throws IllegalArgumentException";
            default -> outcome;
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
