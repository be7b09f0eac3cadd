// Members are killed, so each test has its own.
import assert from "node:assert/strict";
import { test } from "node:test";
import {
  Grid,
  Jar,
  assertBecomes,
  byKey,
  getEach,
  larderOnly,
  mapsOf,
  range,
  squares,
  warm,
} from "./support.js";

async function start(context, count) {
  const grid = await Grid.start(count);
  context.after(() => grid.close());
  return grid;
}

/** Kills the first member while some of the writes are answered, some under way, and some unsent. */
async function writeThroughAKill(grid, map, entries) {
  const write = (part) => part.map(([key, value]) => map.set(key, value));
  const early = write(entries.slice(0, 200));
  await early[50];
  await Promise.all([...early, grid.tell("kill 0")]);
  await Promise.all(write(entries.slice(200)));
}

for (const [routing, smart] of [
  ["smart", true],
  ["single-member", false],
]) {
  test(`a ${routing} client outlives its member`, async (context) => {
    const grid = await start(context, 3);
    const client = await grid.connect(smart, 0, { redoOperation: true });
    const [locked, theirs] = await mapsOf([client, await grid.connect(false, 1)], "locked");
    await Promise.all(range(20).map((key) => locked.lock(key)));
    const changed = new Set();
    await locked.addEntryListener({ updated: (event) => changed.add(event.key) });

    const written = await client.getMap("written");
    await writeThroughAKill(grid, written, squares(300));
    assert.deepEqual(byKey(await written.entrySet()), squares(300));
    for (const key of range(20)) {
      assert.equal(await theirs.tryLock(key), false);
      await locked.unlock(key);
      assert.equal(await theirs.tryLock(key), true);
    }
    // Events are lost until the client has registered again.
    await assertBecomes(20, () => theirs.putAll(squares(20)).then(() => changed.size));
  });

  test(`a failover leaves no ${routing} near cache stale`, larderOnly, async (context) => {
    const grid = await start(context, 3);
    const clients = [await grid.connect(smart, 0), await grid.connect(false, 1)];
    const [cached, writer] = await mapsOf(clients, "near-cached");
    await writer.putAll(squares(300));
    await warm(cached, range(300));
    await writeThroughAKill(
      grid,
      writer,
      range(300).map((key) => [key, -1]),
    );
    await assertBecomes([], async () =>
      (await getEach(cached, range(300))).filter((value) => value !== -1),
    );
  });
}

for (const count of [1, 3]) {
  test(
    `everything is there after ${count} of ${count} members are killed`,
    larderOnly,
    async (context) => {
      const grid = await start(context, count);
      const jars = range(100).map((key) => [key, new Jar("fig", key)]);
      const writer = await grid.connect(true, 0);
      await (await writer.getMap("jars")).putAll(jars);
      await writer.shutdown();
      const cached = await (await grid.connect(true, 0)).getMap("near-cached");
      await cached.putAll(squares(3));
      await warm(cached, range(3));
      await grid.tell("restart");

      const newcomer = await grid.connect(true, 0);
      await (await newcomer.getMap("near-cached")).set(1, -1);
      assert.deepEqual(byKey(await (await newcomer.getMap("jars")).entrySet()), jars);
      await assertBecomes([0, -1, 4], () => getEach(cached, range(3)));
    },
  );
}
