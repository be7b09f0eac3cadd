package larder.hazelcast.differential;

import com.hazelcast.core.EntryView;
import java.util.List;

/** Where Larder differs from a real member on purpose. */
final class Differences {
    private Differences() {
    }

    /** What Larder must answer, given the real member's answer. */
    static String allowFor(String outcome) {
        return outcome;
    }

    /** The parts of an entry view that must agree. */
    static List<Object> comparedParts(EntryView<?, ?> view) {
        return List.of(view.getKey(), view.getValue(), view.getTtl(), view.getMaxIdle());
    }
}
