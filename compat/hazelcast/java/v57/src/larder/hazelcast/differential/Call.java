package larder.hazelcast.differential;

import java.util.function.Function;

/** One step of a program: how a report names it, and what it does to either side. */
record Call(String text, Function<Side, Object> action) {
}
