// The five CP types. A real member has them only up to 5.4, and never keeps them on disk.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Grid, inEverySetup, larderOnly, range } from "./support.js";

const both = (clients, getter, name) =>
  Promise.all(clients.map((client) => client.getCPSubsystem()[getter](name)));
const number = async (long) => (await long).toNumber();

inEverySetup((clients) => {
  test("IAtomicLong", larderOnly, async () => {
    const [mine, theirs] = await both(clients, "getAtomicLong", "tickets@desk");
    assert.equal(await number(mine.incrementAndGet()), 1);
    assert.equal(await number(theirs.getAndAdd(4)), 1);
    assert.equal(await mine.compareAndSet(4, 9), false);
    assert.equal(await mine.compareAndSet(5, 9), true);
    assert.equal(await number(theirs.getAndSet(0)), 9);
    await mine.destroy();
    await assert.rejects(theirs.get(), /destroyed/);
  });

  test("IAtomicReference", larderOnly, async () => {
    const [mine, theirs] = await both(clients, "getAtomicReference", "note");
    assert.equal(await mine.compareAndSet(null, { jam: "plum" }), true);
    assert.equal(await theirs.compareAndSet(null, 1), false);
    assert.deepEqual(await theirs.getAndSet("fig"), { jam: "plum" });
    assert.equal(await mine.contains("fig"), true);
    await mine.clear();
    assert.equal(await theirs.isNull(), true);
  });

  test("FencedLock", larderOnly, async () => {
    const [mine, theirs] = await both(clients, "getLock", "door");
    const fence = await mine.lock();
    assert.equal(await theirs.tryLock(100), undefined);
    const waiting = theirs.lock();
    await mine.unlock(fence);
    assert.ok((await waiting).greaterThan(fence));
    await theirs.unlock(await waiting);
    assert.equal(await mine.isLocked(), false);
  });

  test("ISemaphore", larderOnly, async () => {
    const [mine, theirs] = await both(clients, "getSemaphore", "seats");
    assert.equal(await mine.init(3), true);
    await mine.acquire(2);
    assert.equal(await theirs.tryAcquire(2, 100), false);
    const waiting = theirs.acquire(2);
    await mine.release(1);
    await waiting;
    await mine.increasePermits(3);
    await mine.reducePermits(1);
    assert.equal(await theirs.drainPermits(), 2);
  });

  test("ICountDownLatch", larderOnly, async () => {
    const [mine, theirs] = await both(clients, "getCountDownLatch", "gate");
    assert.equal(await mine.trySetCount(2), true);
    const waiting = theirs.await(60_000);
    await mine.countDown();
    assert.equal(await mine.await(100), false);
    assert.equal(await theirs.getCount(), 1);
    await mine.countDown();
    assert.equal(await waiting, true);
  });
});

// Each member dies in turn, so one of them is the leader.
test("a sequence and a lock outlive each member, and then all", larderOnly, async (context) => {
  const grid = await Grid.start(3);
  context.after(() => grid.close());
  const objects = (await grid.connect(true, 0)).getCPSubsystem();
  const [tickets, door] = [await objects.getAtomicLong("tickets"), await objects.getLock("door")];
  const numbers = [];
  let fence = await door.lock();
  for (const victim of range(3)) {
    const draws = Promise.allSettled(range(200).map(() => number(tickets.incrementAndGet())));
    await grid.tell(`kill ${victim}`);
    numbers.push(...(await draws).filter((draw) => draw.value).map((draw) => draw.value));
    assert.equal(await door.tryLock(), undefined);
    await grid.tell("restart");
    await door.unlock(fence);
    const next = await door.lock();
    assert.ok(next.greaterThan(fence));
    fence = next;
    numbers.push(await number(tickets.incrementAndGet()));
  }
  assert.equal(new Set(numbers).size, numbers.length);
  assert.equal(Math.max(...numbers), await number(tickets.get()));
});
