package larder.redis;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;

import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.Collectors;
import larder.harness.Larder;
import org.springframework.data.redis.connection.RedisConnection;
import org.springframework.data.redis.connection.RedisStandaloneConfiguration;
import org.springframework.data.redis.connection.RedisStringCommands.SetOption;
import org.springframework.data.redis.connection.jedis.JedisClientConfiguration;
import org.springframework.data.redis.connection.jedis.JedisConnectionFactory;
import org.springframework.data.redis.core.types.Expiration;

/**
 * Sends the command sequences of NiFi's Redis cache services and state provider, through the
 * libraries that they use. Each call borrows a pooled connection, as theirs do.
 */
final class NifiCalls implements AutoCloseable {
    /** The time to live of a service that has none set. */
    static final long FOR_EVER = -1;

    private final JedisConnectionFactory pool;
    private final long ttlSeconds;

    NifiCalls(int port, int database, long ttlSeconds) {
        RedisStandaloneConfiguration server = new RedisStandaloneConfiguration(Larder.HOST, port);
        server.setDatabase(database);
        pool = new JedisConnectionFactory(server, JedisClientConfiguration.builder()
                .readTimeout(Duration.ofSeconds(10)).usePooling().build());
        pool.afterPropertiesSet();
        this.ttlSeconds = ttlSeconds;
    }

    String get(String key) {
        return call(redis -> read(redis, key));
    }

    boolean containsKey(String key) {
        return call(redis -> redis.keyCommands().exists(bytes(key)));
    }

    boolean remove(String key) {
        return call(redis -> redis.keyCommands().del(bytes(key))) == 1;
    }

    void put(String key, String value) {
        call(redis -> redis.stringCommands()
                .set(bytes(key), bytes(value), Expiration.seconds(ttlSeconds), SetOption.UPSERT));
    }

    void putAll(Map<String, String> entries) {
        Map<byte[], byte[]> raw = new HashMap<>();
        entries.forEach((key, value) -> raw.put(bytes(key), bytes(value)));
        try (RedisConnection redis = pool.getConnection()) {
            redis.stringCommands().mSet(raw);
            entries.keySet().forEach(key -> expire(redis, key));
        }
    }

    boolean putIfAbsent(String key, String value) {
        try (RedisConnection redis = pool.getConnection()) {
            boolean stored = redis.stringCommands().setNX(bytes(key), bytes(value));
            if (stored) {
                expire(redis, key);
            }
            return stored;
        }
    }

    /** DetectDuplicate's call. Returns null if it stored the value. */
    String getAndPutIfAbsent(String key, String value) {
        try (RedisConnection redis = pool.getConnection()) {
            while (true) {
                String seen = watchAndBegin(redis, key);
                redis.stringCommands().setNX(bytes(key), bytes(value));
                if (seen == null) {
                    expire(redis, key);
                }
                List<Object> replies = commit(redis);
                if (!replies.isEmpty()) {
                    assertEquals(seen == null, replies.get(0), "SETNX disagrees with GET");
                    return seen;
                }
            }
        }
    }

    /** The compare-and-set under Wait, Notify and every write of the state provider. */
    boolean replace(String key, String expected, String value) {
        try (RedisConnection redis = pool.getConnection()) {
            // When the comparison fails, the empty transaction is still executed.
            if (Objects.equals(expected, watchAndBegin(redis, key))) {
                redis.stringCommands().getSet(bytes(key), bytes(value));
                expire(redis, key);
            }
            return !commit(redis).isEmpty();
        }
    }

    /** How the state provider lists its components. */
    Set<String> keys(String glob) {
        return call(redis -> redis.keyCommands().keys(bytes(glob))).stream()
                .map(key -> new String(key, UTF_8))
                .collect(Collectors.toSet());
    }

    /** NiFi never asks this; the tests do. */
    long secondsLeft(String key) {
        return call(redis -> redis.keyCommands().ttl(bytes(key)));
    }

    @Override
    public void close() {
        pool.destroy();
    }

    private <T> T call(Function<RedisConnection, T> command) {
        try (RedisConnection redis = pool.getConnection()) {
            return command.apply(redis);
        }
    }

    private void expire(RedisConnection redis, String key) {
        if (ttlSeconds != FOR_EVER) {
            redis.keyCommands().expire(bytes(key), ttlSeconds);
        }
    }

    private static String watchAndBegin(RedisConnection redis, String key) {
        redis.watch(bytes(key));
        String value = read(redis, key);
        redis.multi();
        return value;
    }

    /** NiFi treats an aborted transaction and an empty one alike. */
    private static List<Object> commit(RedisConnection redis) {
        return Objects.requireNonNullElse(redis.exec(), List.of());
    }

    private static String read(RedisConnection redis, String key) {
        byte[] value = redis.stringCommands().get(bytes(key));
        return value == null ? null : new String(value, UTF_8);
    }

    private static byte[] bytes(String text) {
        return text.getBytes(UTF_8);
    }
}
