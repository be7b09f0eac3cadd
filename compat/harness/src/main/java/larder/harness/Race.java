package larder.harness;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

/** Makes threads collide, by starting them together in every round. */
public final class Race {
    /** What one racer does in one round. */
    @FunctionalInterface
    public interface Step<T> {
        T run(int racer, int round) throws Exception;
    }

    private Race() {
    }

    /** Returns the results by round, and within a round by racer. */
    public static <T> List<List<T>> run(int racers, int rounds, Step<T> step) throws Exception {
        ExecutorService threads = Executors.newFixedThreadPool(racers);
        try {
            List<List<T>> results = new ArrayList<>();
            for (int round = 0; round < rounds; round++) {
                results.add(runRound(threads, racers, round, step));
            }
            return results;
        } finally {
            threads.shutdownNow();
        }
    }

    private static <T> List<T> runRound(
            ExecutorService threads, int racers, int round, Step<T> step) throws Exception {
        CyclicBarrier start = new CyclicBarrier(racers);
        List<Callable<T>> tasks = new ArrayList<>();
        for (int i = 0; i < racers; i++) {
            int racer = i;
            tasks.add(() -> {
                start.await();
                return step.run(racer, round);
            });
        }
        List<T> results = new ArrayList<>();
        for (Future<T> result : threads.invokeAll(tasks)) {
            results.add(result.get());
        }
        return results;
    }
}
