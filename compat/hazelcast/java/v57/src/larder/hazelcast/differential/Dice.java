package larder.hazelcast.differential;

import java.util.List;
import java.util.Random;
import java.util.SplittableRandom;
import java.util.function.Supplier;
import java.util.stream.Stream;

/** The source of every choice that a seed makes. */
final class Dice {
    private final Random random;

    Dice(int seed) {
        // Random's first numbers hardly differ between neighbouring seeds.
        random = new Random(new SplittableRandom(seed).nextLong());
    }

    int below(int bound) {
        return random.nextInt(bound);
    }

    boolean oneIn(int chances) {
        return below(chances) == 0;
    }

    <T> T among(List<? extends T> choices) {
        return choices.get(below(choices.size()));
    }

    /** From one to that many, perhaps with repeats. */
    <T> List<T> several(int most, Supplier<T> source) {
        return Stream.generate(source).limit(1 + below(most)).toList();
    }
}
