package larder.hazelcast;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeoutException;
import larder.harness.Eventually;

/** A call on a thread of its own, and so with a lock identity of its own. */
final class Background<T> {
    private final FutureTask<T> task;

    Background(Callable<T> call) {
        task = new FutureTask<>(call);
        Thread thread = new Thread(task);
        thread.setDaemon(true);
        thread.start();
    }

    static Background<Object> run(Runnable call) {
        return new Background<>(() -> {
            call.run();
            return null;
        });
    }

    Background<T> assertWaiting() {
        assertThrows(TimeoutException.class, () -> task.get(300, MILLISECONDS));
        return this;
    }

    boolean isDone() {
        return task.isDone();
    }

    T result() throws Exception {
        return task.get(2 * Eventually.PATIENCE.toSeconds(), SECONDS);
    }
}
