package larder.harness;

import java.time.Duration;
import java.util.Objects;
import java.util.function.BooleanSupplier;
import java.util.function.Supplier;
import org.junit.jupiter.api.Assertions;

/** Assertions about what takes a moment, such as the arrival of an event. */
public final class Eventually {
    /** Far more than a failover takes, and far less than any client's own repairs. */
    public static final Duration PATIENCE = Duration.ofSeconds(20);

    private Eventually() {
    }

    public static <T> void assertBecomes(T expected, Supplier<? extends T> actual)
            throws InterruptedException {
        if (!becomesTrue(() -> Objects.equals(expected, actual.get()))) {
            Assertions.assertEquals(expected, actual.get(), "after " + PATIENCE.toSeconds() + " s");
        }
    }

    public static boolean becomesTrue(BooleanSupplier condition) throws InterruptedException {
        long deadline = System.nanoTime() + PATIENCE.toNanos();
        while (!condition.getAsBoolean()) {
            if (System.nanoTime() - deadline > 0) {
                return false;
            }
            Thread.sleep(20);
        }
        return true;
    }
}
