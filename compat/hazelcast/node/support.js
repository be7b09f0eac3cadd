import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { env } from "node:process";
import { createInterface } from "node:readline";
import { after, before, describe } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import hazelcast from "hazelcast-client";

const PATIENCE_MS = 20_000;

/** The options of a test of something that a real Hazelcast member does not do. */
export const larderOnly = { skip: "AGAINST_JAR" in env };

export class Jar {
  constructor(fruit, grams) {
    this.fruit = fruit;
    this.grams = grams;
  }
}

const jarSerializer = {
  getClass: () => Jar,
  getTypeName: () => "jar",
  read: (reader) => new Jar(reader.readString("fruit"), reader.readInt32("grams")),
  write(writer, jar) {
    writer.writeString("fruit", jar.fruit);
    writer.writeInt32("grams", jar.grams);
  },
};

/** Members from ../python/members.py, and the clients that were connected to them. */
export class Grid {
  #clients = [];
  #launcher;
  #exited;
  #lines;
  #addresses;

  static async start(count) {
    const grid = new Grid();
    const script = join(import.meta.dirname, "../python/members.py");
    grid.#launcher = spawn("python3", [script, count], { stdio: ["pipe", "pipe", "inherit"] });
    grid.#exited = once(grid.#launcher, "exit");
    grid.#lines = createInterface(grid.#launcher.stdout)[Symbol.asyncIterator]();
    grid.#addresses = (await grid.#answer()).split(" ");
    return grid;
  }

  /** A client that tries the members in turn, from the one with that number. */
  async connect(smartRouting, first, network = {}) {
    const clusterMembers = [...this.#addresses.slice(first), ...this.#addresses.slice(0, first)];
    const client = await hazelcast.Client.newHazelcastClient({
      network: { clusterMembers, smartRouting, ...network },
      nearCaches: { "near-*": {} },
      serialization: { compact: { serializers: [jarSerializer] } },
      properties: {
        "hazelcast.client.shuffle.member.list": false,
        "hazelcast.logging.level": "OFF",
      },
    });
    this.#clients.push(client);
    return client;
  }

  async tell(command) {
    this.#launcher.stdin.write(`${command}\n`);
    await this.#answer();
  }

  async close() {
    await Promise.all(this.#clients.map((client) => client.shutdown()));
    this.#launcher.stdin.end();
    assert.deepEqual(await this.#exited, [0, null], "the launcher's exit status");
  }

  async #answer() {
    const { value, done } = await this.#lines.next();
    assert.ok(!done, "the launcher has ended");
    return value;
  }
}

/**
 * Declares the tests once for each setup. They are handed two clients, filled in before they run,
 * and a function that connects another.
 */
export function inEverySetup(declareTests) {
  for (const [title, count, smart] of [
    ["one member", 1, true],
    ["three members", 3, true],
    ["one member of three", 3, false],
  ]) {
    describe(title, { concurrency: true }, () => {
      const clients = [];
      let grid;
      before(async () => {
        grid = await Grid.start(count);
        clients.push(await grid.connect(smart, 1), await grid.connect(smart, 2));
      });
      after(() => grid.close());
      declareTests(clients, () => grid.connect(smart, 0));
    });
  }
}

export function mapsOf(clients, name) {
  return Promise.all(clients.map((client) => client.getMap(name)));
}

export async function assertBecomes(expected, read) {
  const deadline = Date.now() + PATIENCE_MS;
  while (!isDeepStrictEqual(await read(), expected)) {
    if (Date.now() > deadline) {
      return assert.deepEqual(await read(), expected);
    }
    await sleep(20);
  }
}

export const range = (count) => [...Array(count).keys()];
export const squares = (count) => range(count).map((number) => [number, number * number]);
export const ascending = (numbers) => [...numbers].sort((a, b) => a - b);
export const byKey = (entries) => [...entries].sort(([a], [b]) => a - b);
export const getEach = (map, keys) => Promise.all(keys.map((key) => map.get(key)));

/** Reads until the near cache answers for every key, so that only an invalidation can help. */
export function warm(map, keys) {
  // The client has no public way to its near cache's counts.
  const hits = () => map.nearCache.getStatistics().hitCount;
  return assertBecomes(keys.length, async () => {
    const hitsBefore = hits();
    await getEach(map, keys);
    return hits() - hitsBefore;
  });
}
