import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import { beforeEach, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { WatchError } from "redis";
import { startLarder } from "./larder.js";

let connect;
let client;

beforeEach(async (context) => {
  connect = await startLarder(context);
  client = await connect();
});

test("strings are stored, read and deleted", async () => {
  assert.equal(await client.set("jam", "plüm"), "OK");
  assert.equal(await client.set("jam", "fig", { condition: "NX" }), null);
  await client.mSet({ tea: "green", rice: "" });
  assert.deepEqual(await client.mGet(["jam", "rice", "salt"]), ["plüm", "", null]);
  assert.equal(await client.del(["jam", "salt"]), 1);
  assert.equal(await client.exists(["jam", "tea"]), 1);
});

test("counters count, and refuse text", async () => {
  assert.equal(await client.incrBy("jars", 10), 10);
  assert.equal(await client.decr("jars"), 9);
  assert.equal(await client.incrByFloat("jars", 0.5), "9.5");
  await assert.rejects(client.incr("jars"), /not an integer/);
});

test("keys expire on time", async () => {
  await client.set("milk", "fresh", { expiration: { type: "PX", value: 50 } });
  await client.set("honey", "runny");
  assert.equal(await client.expire("honey", 1000), 1);
  await sleep(100);
  assert.deepEqual(await client.mGet(["milk", "honey"]), [null, "runny"]);
  const seconds = await client.ttl("honey");
  assert.ok(seconds > 900 && seconds <= 1000, `${seconds} s left`);
});

test("a scan finds every match", async () => {
  const jars = Array.from({ length: 1000 }, (_, i) => `jar:${i}`);
  await client.mSet([...jars, "tin"].map((key) => [key, "full"]));
  const found = [];
  for await (const keys of client.scanIterator({ MATCH: "jar:*", COUNT: 50 })) {
    found.push(...keys);
  }
  assert.deepEqual(new Set(found), new Set(jars));
});

test("commands sent together are answered in order", async () => {
  const counts = Array.from({ length: 5000 }, (_, i) => i + 1);
  assert.deepEqual(await Promise.all(counts.map(() => client.incr("jars"))), counts);
});

test("a transaction sees its own writes", async () => {
  await client.watch("jars");
  const replies = await client.multi().set("jars", "1").incr("jars").get("jars").exec();
  assert.deepEqual(replies, ["OK", 2, "2"]);
});

test("a write to a watched key aborts the transaction", async () => {
  const rival = await connect();
  await client.watch("jam");
  await rival.set("jam", "plum");
  await assert.rejects(client.multi().set("jam", "fig").exec(), WatchError);
  assert.equal(await client.get("jam"), "plum");
});

test("a subscriber hears its channel and its pattern, and can still read", async () => {
  const subscriber = await connect();
  const heard = new EventEmitter();
  await subscriber.subscribe("shelf.top", (...message) => heard.emit("channel", ...message));
  await subscriber.pSubscribe("shelf.*", (...message) => heard.emit("pattern", ...message));
  const both = Promise.all([once(heard, "channel"), once(heard, "pattern")]);

  assert.equal(await client.publish("cellar", "wine"), 0);
  assert.equal(await client.publish("shelf.top", "jam"), 2);
  assert.deepEqual(await both, [["jam", "shelf.top"], ["jam", "shelf.top"]]);

  // RESP3, unlike RESP2, allows ordinary commands on a subscribed connection.
  assert.equal(await subscriber.get("jam"), null);
  await subscriber.pUnsubscribe();
  assert.equal(await client.publish("shelf.top", "tea"), 1);
});
