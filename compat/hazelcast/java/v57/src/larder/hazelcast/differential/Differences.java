package larder.hazelcast.differential;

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
     * The parts of an entry view that must agree. Larder's version is the revision, which rises
     * but does not count from 0. Cost, hits and times are each server's own.
     */
    static List<Object> comparedParts(EntryView<?, ?> view) {
        return List.of(view.getKey(), view.getValue(), view.getTtl(), view.getMaxIdle());
    }
}
