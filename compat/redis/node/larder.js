import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { env } from "node:process";
import { createInterface } from "node:readline";
import { createClient } from "redis";

const binary = env.LARDER_BIN ?? join(import.meta.dirname, "../../../target/release/larder");

/**
 * Gives a test the real binary, with default durability and an empty data directory.
 * Returns a function that connects a client with default settings.
 */
export async function startLarder(test) {
  const home = await mkdtemp(join(tmpdir(), "larder-compat-"));
  const others = ["nifi", "nifi-set", "hazelcast", "admin"].map((door) => `--${door}-port=off`);
  const flags = ["serve", "--data", join(home, "data"), "--redis-port", "0", ...others];
  const server = spawn(binary, flags, { stdio: ["ignore", "pipe", "inherit"] });
  const exited = once(server, "exit");
  const clients = [];

  test.after(async () => {
    clients.forEach((client) => client.destroy());
    server.kill("SIGKILL");
    const [, signal] = await exited;
    await rm(home, { recursive: true });
    assert.equal(signal, "SIGKILL", "the server was not running at the end of the test");
  });

  const [line] = await Promise.race([once(createInterface(server.stdout), "line"), exited]);
  const ready = /^larder is ready:.* redis=(\S+)/.exec(line);
  assert.ok(ready, `first line or exit status: ${line}`);

  return () => {
    const client = createClient({ url: `redis://${ready[1]}` });
    clients.push(client);
    return client.connect();
  };
}
