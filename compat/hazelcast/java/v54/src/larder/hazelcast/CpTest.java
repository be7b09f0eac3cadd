package larder.hazelcast;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.MINUTES;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.hazelcast.cp.IAtomicLong;
import com.hazelcast.cp.IAtomicReference;
import com.hazelcast.cp.ICountDownLatch;
import com.hazelcast.cp.ISemaphore;
import com.hazelcast.cp.lock.FencedLock;
import com.hazelcast.spi.exception.DistributedObjectDestroyedException;
import org.junit.jupiter.api.Test;

/** The five CP types. From 5.5 on, the free client refuses them by itself. */
@LarderOnly
class CpTest extends OnEverySetup {
    @Test
    void atomicLong() {
        IAtomicLong mine = client.getCPSubsystem().getAtomicLong(name);
        IAtomicLong theirs = other.getCPSubsystem().getAtomicLong(name + "@default");
        assertEquals(1, mine.incrementAndGet());
        assertEquals(1, theirs.getAndAdd(4));
        assertFalse(mine.compareAndSet(4, 9));
        assertTrue(mine.compareAndSet(5, 9));
        assertEquals(9, theirs.getAndSet(7));
        assertEquals(0, other.getCPSubsystem().getAtomicLong(name + "@elsewhere").get());
        Exception refusal = assertThrows(UnsupportedOperationException.class,
                () -> mine.alterAndGet(old -> old + 1));
        assertTrue(refusal.getMessage().contains("incrementAndGet"), refusal::getMessage);
        mine.destroy();
        assertThrows(DistributedObjectDestroyedException.class, theirs::get);
    }

    @Test
    void atomicReference() {
        IAtomicReference<String> mine = client.getCPSubsystem().getAtomicReference(name);
        IAtomicReference<String> theirs = other.getCPSubsystem().getAtomicReference(name);
        assertTrue(mine.compareAndSet(null, "plum"));
        assertFalse(theirs.compareAndSet(null, "fig"));
        assertEquals("plum", theirs.getAndSet("fig"));
        assertTrue(mine.contains("fig"));
        Exception refusal = assertThrows(UnsupportedOperationException.class,
                () -> mine.apply(String::length));
        assertTrue(refusal.getMessage().contains("compareAndSet"), refusal::getMessage);
        mine.clear();
        assertNull(theirs.get());
    }

    @Test
    void fencedLock() throws Exception {
        FencedLock mine = client.getCPSubsystem().getLock(name);
        FencedLock theirs = other.getCPSubsystem().getLock(name);
        long fence = mine.lockAndGetFence();
        assertEquals(fence, mine.lockAndGetFence());
        assertEquals(2, theirs.getLockCount());
        assertFalse(theirs.tryLock(100, MILLISECONDS));
        assertThrows(IllegalMonitorStateException.class, theirs::unlock);
        Background<Long> waiting = new Background<>(theirs::lockAndGetFence);
        mine.unlock();
        waiting.assertWaiting();
        assertEquals(fence, mine.getFence());
        mine.unlock();
        assertTrue(waiting.result() > fence);
        assertFalse(mine.isLockedByCurrentThread());
    }

    @Test
    void semaphore() throws Exception {
        ISemaphore mine = client.getCPSubsystem().getSemaphore(name);
        ISemaphore theirs = other.getCPSubsystem().getSemaphore(name);
        assertTrue(mine.init(3));
        assertFalse(theirs.init(9));
        mine.acquire(2);
        assertFalse(theirs.tryAcquire(2, 100, MILLISECONDS));
        Background<Boolean> waiting =
                new Background<>(() -> theirs.tryAcquire(2, 1, MINUTES)).assertWaiting();
        mine.release();
        assertTrue(waiting.result());
        assertThrows(IllegalStateException.class, () -> mine.release(2));
        mine.increasePermits(3);
        mine.reducePermits(1);
        assertEquals(2, theirs.drainPermits());
        assertEquals(0, mine.availablePermits());
    }

    @Test
    void countDownLatch() throws Exception {
        ICountDownLatch mine = client.getCPSubsystem().getCountDownLatch(name);
        ICountDownLatch theirs = other.getCPSubsystem().getCountDownLatch(name);
        assertTrue(mine.trySetCount(2));
        assertFalse(theirs.trySetCount(5));
        Background<Boolean> waiting = new Background<>(() -> theirs.await(1, MINUTES));
        mine.countDown();
        waiting.assertWaiting();
        assertFalse(mine.await(100, MILLISECONDS));
        assertEquals(1, theirs.getCount());
        mine.countDown();
        assertTrue(waiting.result());
    }
}
