// Each feature once. This client writes numbers as doubles, and plain objects as JSON.
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { test } from "node:test";
import hazelcast from "hazelcast-client";
import Long from "long";
import {
  Jar,
  ascending,
  assertBecomes,
  byKey,
  getEach,
  inEverySetup,
  larderOnly,
  mapsOf,
  range,
  squares,
  warm,
} from "./support.js";

const { Aggregators, LockContext, Predicates } = hazelcast;
const jars = [
  new Jar("plum", 250),
  new Jar("Peach", 500),
  new Jar("fig", 125),
  new Jar("pear", 250),
];

inEverySetup((clients, connect) => {
  test("single-key calls", async ({ name }) => {
    const [mine, theirs] = await mapsOf(clients, name);
    assert.equal(await mine.put("jam", "plum"), null);
    assert.equal(await mine.putIfAbsent("jam", "fig"), "plum");
    assert.equal(await mine.replace("jam", "fig"), "plum");
    assert.equal(await mine.replaceIfSame("jam", "plum", "sloe"), false);
    assert.equal(await mine.replaceIfSame("jam", "fig", "sloe"), true);
    assert.equal((await theirs.getEntryView("jam")).value, "sloe");
    assert.equal(await mine.remove("jam", "fig"), false);
    assert.equal(await mine.remove("jam"), "sloe");
    await mine.set("jam", "pear");
    assert.equal(await mine.evict("jam"), true);
    await mine.putTransient("jam", "pear");
    assert.equal(await theirs.containsKey("jam"), true);
    await mine.delete("jam");
    assert.equal(await theirs.isEmpty(), true);
  });

  test("bulk calls", async ({ name }) => {
    const [mine, theirs] = await mapsOf(clients, name);
    await mine.putAll(squares(300));
    assert.equal(await theirs.size(), 300);
    assert.deepEqual(byKey(await theirs.getAll(range(310))), squares(300));
    assert.deepEqual(byKey(await theirs.entrySet()), squares(300));
    assert.deepEqual(ascending(await theirs.keySet()), range(300));
    assert.equal((await theirs.values()).size(), 300);
    assert.equal(await theirs.containsValue(49), true);
    await theirs.clear();
    assert.equal(await mine.size(), 0);
  });

  test("a number, a long and a string are different keys", async ({ name }) => {
    const [mine, theirs] = await mapsOf(clients, name);
    const samples = [
      42,
      Long.fromNumber(42),
      "42",
      true,
      Buffer.from([0, 255]),
      { a: [1] },
      jars[0],
    ];
    for (const sample of samples) {
      await mine.set(sample, sample);
    }
    assert.deepEqual(await getEach(theirs, samples), samples);
  });

  test("entries expire unread", async ({ name }) => {
    const [mine] = await mapsOf(clients, name);
    const expired = {};
    const listener = { expired: (event) => (expired[event.key] = event.oldValue) };
    await mine.addEntryListener(listener, undefined, true);
    await mine.set("ttl", 1, 1000);
    await mine.put("idle", 2, 0, 1000);
    await mine.setAll([
      ["later", 3],
      ["kept", 4],
    ]);
    await mine.setTtl("later", 1000);
    await assertBecomes({ ttl: 1, idle: 2, later: 3 }, () => expired);
    assert.deepEqual(await mine.keySet(), ["kept"]);
  });

  test("locks count, though every call has the reference id 0", async ({ name }) => {
    const [mine, theirs] = await mapsOf(clients, name);
    await mine.lock("jam");
    await mine.lock("jam");
    assert.equal(await theirs.tryLock("jam", 50), false);
    assert.equal(await theirs.tryPut("jam", "fig", 0), false);
    await assert.rejects(theirs.unlock("jam"), /lock/i);
    const waiting = theirs.put("jam", "fig");
    await mine.unlock("jam");
    assert.equal(await theirs.isLocked("jam"), true);
    await mine.set("jam", "plum");
    await mine.unlock("jam");
    assert.equal(await waiting, "plum");
  });

  test("a lock context is an owner of its own", async ({ name }) => {
    const [mine] = await mapsOf(clients, name);
    await LockContext.run(async () => {
      await mine.lock("jam");
      await mine.set("jam", "plum");
    });
    assert.equal(await mine.tryLock("jam"), false);
  });

  test("listeners", async ({ name }) => {
    const [mine, theirs] = await mapsOf(clients, name);
    const [heard, large, cleared] = [[], [], []];
    const note = (event) => heard.push([event.oldValue, event.value]);
    await mine.addEntryListener({ added: note, updated: note, removed: note }, "k", true);
    await mine.addEntryListenerWithPredicate(
      { added: (event) => large.push(event.key) },
      Predicates.greaterThan("this", 5),
    );
    await mine.addEntryListener({
      mapCleared: (event) => cleared.push(event.numberOfAffectedEntries),
    });
    await theirs.set("k", 1);
    await theirs.set("k", 2);
    await theirs.remove("k");
    await theirs.putAll([
      ["small", 1],
      ["large", 9],
    ]);
    await theirs.clear();
    await assertBecomes(
      [
        [null, 1],
        [1, 2],
        [2, null],
      ],
      () => heard,
    );
    await assertBecomes([["large"], [2]], () => [large, cleared]);
  });

  // The map is new when its metadata is asked for; the client dies unless the reply names it.
  test("a near cache follows writes, expiry and clear", async ({ name }) => {
    const [cached, writer] = await mapsOf(clients, `near-${name}`);
    await writer.putAll(squares(4));
    await warm(cached, range(4));
    await writer.set(0, -1);
    await writer.delete(1);
    await writer.set(2, -1, 1000);
    await assertBecomes([-1, null, null, 9], () => getEach(cached, range(4)));
    await writer.clear();
    await assertBecomes(null, () => cached.get(3));
  });

  for (const [format, values] of [
    ["Compact", jars],
    ["JSON", jars.map((jar) => ({ ...jar }))],
  ]) {
    test(`queries over ${format}`, async ({ name }) => {
      const [mine, theirs] = await mapsOf(clients, name);
      await theirs.putAll([...values.entries()]);
      await mine.addIndex({ attributes: ["grams"] });
      const light = Predicates.lessThan("grams", 250);
      for (const [predicate, keys] of [
        [Predicates.equal("grams", 250), [0, 3]],
        [Predicates.notEqual("grams", 250), [1, 2]],
        [Predicates.greaterEqual("grams", 250.5), [1]],
        [Predicates.between("grams", 200, 500), [0, 1, 3]],
        [Predicates.inPredicate("fruit", "fig", "kiwi"), [2]],
        [Predicates.like("fruit", "p%"), [0, 3]],
        [Predicates.ilike("fruit", "pea%"), [1, 3]],
        [Predicates.regex("fruit", "p.{3}"), [0, 3]],
        [Predicates.or(light, Predicates.equal("__key", 0)), [0, 2]],
        [Predicates.and(Predicates.alwaysTrue(), Predicates.not(light)), [0, 1, 3]],
        [Predicates.sql("grams = 250 AND fruit != 'plum'"), [3]],
      ]) {
        const found = await mine.keySetWithPredicate(predicate);
        assert.deepEqual(ascending(found), keys, JSON.stringify(predicate));
      }
      // This list is read lazily, and so only by a client that already has the schema.
      assert.deepEqual([...(await theirs.valuesWithPredicate(light))], [values[2]]);
      assert.equal(Number(await mine.aggregateWithPredicate(Aggregators.count(), light)), 1);
      assert.equal(Number(await mine.aggregate(Aggregators.fixedPointSum("grams"))), 1125);
      assert.equal(await mine.aggregate(Aggregators.numberAvg("grams")), 281.25);
      assert.equal(await mine.aggregate(Aggregators.max("fruit")), "plum");
      await mine.removeAll(Predicates.not(light));
      assert.deepEqual(await mine.entrySet(), [[2, values[2]]]);
    });
  }

  test("paging", async ({ name }) => {
    const [mine] = await mapsOf(clients, name);
    await mine.putAll(squares(8));
    const pages = Predicates.paging(Predicates.greaterThan("this", 0), 3);
    const page = async () => [...(await mine.valuesWithPredicate(pages))];
    assert.deepEqual(await page(), [1, 4, 9]);
    pages.setPage(2);
    assert.deepEqual(await page(), [49]);
    pages.previousPage();
    assert.deepEqual(await page(), [16, 25, 36]);
  });

  test("objects are listed until they are destroyed", async ({ name }) => {
    // Listing upsets the objects that a client is opening meanwhile, so this one is not shared.
    const [client, other] = [await connect(), clients[1]];
    const heard = [];
    await client.addDistributedObjectListener((event) => {
      if (event.objectName === name) {
        heard.push(event.eventType);
      }
    });
    const listed = async () =>
      (await client.getDistributedObjects()).some((each) => each.getName() === name);
    const map = await other.getMap(name);
    await map.set(1, 1);
    await assertBecomes(true, listed);
    await map.destroy();
    await assertBecomes(false, listed);
    await assertBecomes(["created", "destroyed"], () => heard);
  });

  test("what is not there is refused by name", larderOnly, async () => {
    const [client] = clients;
    await assert.rejects(async () => (await client.getQueue("x")).take(), /queue/i);
    await assert.rejects(async () => (await client.getList("x")).add(1), /list/i);
    await assert.rejects(async () => (await client.getSet("x")).add(1), /set/i);
    await assert.rejects(async () => (await client.getMultiMap("x")).put(1, 1), /multimap/i);
    await assert.rejects(async () => (await client.getRingbuffer("x")).add(1), /ringbuffer/i);
    await assert.rejects(
      async () => (await client.getMap("x")).executeOnKey(1, {}),
      /entry processor/i,
    );
    await assert.rejects(client.getSql().execute("SELECT 1"), /SQL/);
  });
});
