package larder.hazelcast.differential;

import java.util.Collection;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Writes a result so that equal results, and only those, read the same. */
final class Text {
    private Text() {
    }

    /** An array keeps its order, and a collection does not. */
    static String of(Object result) {
        if (result instanceof Object[] row) {
            return Stream.of(row).map(Text::of).collect(Collectors.joining(", ", "(", ")"));
        } else if (result instanceof Collection<?> items) {
            return items.stream().map(Text::of).sorted().toList().toString();
        } else if (result instanceof Map<?, ?> map) {
            return of(map.entrySet());
        } else if (result instanceof Map.Entry<?, ?> entry) {
            return of(entry.getKey()) + "=" + of(entry.getValue());
        } else if (result instanceof String text) {
            return '"' + text + '"';
        } else if (result instanceof Number number) {
            return number + ":" + number.getClass().getSimpleName();
        }
        return String.valueOf(result);
    }
}
