package larder.hazelcast;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.hazelcast.core.HazelcastException;
import com.hazelcast.cp.CPSubsystem;
import com.hazelcast.cp.IAtomicLong;
import com.hazelcast.cp.ISemaphore;
import com.hazelcast.cp.lock.FencedLock;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import larder.harness.Eventually;
import larder.harness.Larder;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.api.parallel.ResourceLock;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Four threads go on with the same objects while the leader is killed, and then every member. */
@LarderOnly
@ResourceLock("members of its own")
class CpFailureTest {
    private static final Pattern LEADER = Pattern.compile("\"leader\": (\\d+)");
    private static final int PERMITS = 2;

    @RegisterExtension
    final Grid grid = new Grid();

    private final Set<Long> numbers = ConcurrentHashMap.newKeySet();
    private final AtomicBoolean isOver = new AtomicBoolean();
    private final AtomicBoolean isHeld = new AtomicBoolean();
    private final AtomicLong lastFence = new AtomicLong();
    private final AtomicInteger seated = new AtomicInteger();

    @ParameterizedTest
    @EnumSource(names = {"ONE", "THREE"})
    void noPromiseIsBroken(Setup setup) throws Exception {
        grid.start(setup.size);
        CPSubsystem objects = grid.connect(setup.routing, 0).getCPSubsystem();
        ISemaphore seats = objects.getSemaphore("seats");
        seats.init(PERMITS);
        List<Background<Object>> workers = new ArrayList<>();
        while (workers.size() < 4) {
            workers.add(new Background<>(() -> work(objects)));
        }
        awaitProgress(workers);
        List<Larder> living = new ArrayList<>(grid.members());
        if (setup.size > 1) {
            living.remove(leader()).kill();
            awaitProgress(workers);
        }
        for (Larder member : living) {
            member.kill();
        }
        grid.start(setup.size);
        awaitProgress(workers);
        isOver.set(true);
        for (Background<Object> worker : workers) {
            worker.result();
        }
        assertEquals(PERMITS, seats.availablePermits());
    }

    private Object work(CPSubsystem objects) throws InterruptedException {
        IAtomicLong tickets = objects.getAtomicLong("tickets");
        FencedLock door = objects.getLock("door");
        ISemaphore seats = objects.getSemaphore("seats");
        while (!isOver.get()) {
            seats.acquire();
            assertTrue(seated.incrementAndGet() <= PERMITS);
            long fence = door.lockAndGetFence();
            assertFalse(isHeld.getAndSet(true));
            assertTrue(lastFence.getAndSet(fence) < fence);
            draw(tickets);
            isHeld.set(false);
            door.unlock();
            seated.decrementAndGet();
            seats.release();
        }
        return null;
    }

    private void draw(IAtomicLong tickets) {
        try {
            assertTrue(numbers.add(tickets.incrementAndGet()));
        } catch (HazelcastException unknown) {
            // Its member died, and the client never sends an increment twice.
        }
    }

    private void awaitProgress(List<Background<Object>> workers) throws Exception {
        int goal = numbers.size() + 30;
        boolean hasCome = Eventually.becomesTrue(() -> numbers.size() >= goal);
        for (Background<Object> worker : workers) {
            if (worker.isDone()) {
                worker.result();
            }
        }
        assertTrue(hasCome);
    }

    private int leader() throws Exception {
        String port = "--admin-port=" + grid.members().get(0).port("admin");
        Process command = new ProcessBuilder(System.getenv("LARDER_BIN"), "objects", "--json", port)
                .start();
        String survey = new String(command.getInputStream().readAllBytes(), UTF_8);
        Matcher leader = LEADER.matcher(survey);
        assertTrue(leader.find(), survey);
        return Integer.parseInt(leader.group(1));
    }
}
