package larder.redis;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.lettuce.core.KeyValue;
import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisCommandExecutionException;
import io.lettuce.core.RedisFuture;
import io.lettuce.core.RedisURI;
import io.lettuce.core.ScanArgs;
import io.lettuce.core.ScanIterator;
import io.lettuce.core.SetArgs;
import io.lettuce.core.api.StatefulRedisConnection;
import io.lettuce.core.api.sync.RedisCommands;
import io.lettuce.core.pubsub.RedisPubSubAdapter;
import io.lettuce.core.pubsub.StatefulRedisPubSubConnection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import larder.harness.Larder;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

/** Lettuce with its default settings. */
class LettuceTest {
    @RegisterExtension
    final Larder larder = new Larder();

    private RedisClient client;
    private RedisCommands<String, String> redis;

    @BeforeEach
    void connect() {
        client = RedisClient.create(RedisURI.create(Larder.HOST, larder.port("redis")));
        redis = client.connect().sync();
    }

    @AfterEach
    void disconnect() {
        client.close();
    }

    @Test
    void stringsAreStoredReadAndDeleted() {
        assertEquals("OK", redis.set("jam", "plüm"));
        assertNull(redis.set("jam", "fig", SetArgs.Builder.nx()));
        assertEquals(List.of(KeyValue.just("jam", "plüm"), KeyValue.empty("tea")),
                redis.mget("jam", "tea"));
        assertEquals(1, redis.del("jam", "tea"));
        assertNull(redis.get("jam"));
    }

    @Test
    void countersCountAndRefuseText() {
        assertEquals(10, redis.incrby("jars", 10));
        assertEquals(9, redis.decr("jars"));
        assertEquals(9.5, redis.incrbyfloat("jars", 0.5));
        assertThrows(RedisCommandExecutionException.class, () -> redis.incr("jars"));
    }

    @Test
    void keysExpireOnTime() throws InterruptedException {
        redis.set("milk", "fresh", SetArgs.Builder.px(50));
        redis.set("honey", "runny");
        assertTrue(redis.expire("honey", 1000));
        Thread.sleep(100);
        assertNull(redis.get("milk"));
        assertEquals(950, redis.ttl("honey"), 50);
    }

    @Test
    void aScanFindsEveryMatch() {
        Map<String, String> jars = new HashMap<>();
        IntStream.range(0, 1000).forEach(i -> jars.put("jar:" + i, "full"));
        redis.mset(jars);
        redis.set("tin", "full");
        ScanIterator<String> scan = ScanIterator.scan(redis, ScanArgs.Builder.matches("jar:*"));
        assertEquals(jars.keySet(), scan.stream().collect(Collectors.toSet()));
    }

    @Test
    void aPipelineIsAnsweredInOrder() throws Exception {
        StatefulRedisConnection<String, String> connection = client.connect();
        connection.setAutoFlushCommands(false);
        List<RedisFuture<Long>> replies =
                IntStream.range(0, 5000).mapToObj(i -> connection.async().incr("jars")).toList();
        connection.flushCommands();
        for (int i = 0; i < replies.size(); i++) {
            assertEquals(i + 1, replies.get(i).get());
        }
    }

    @Test
    void aTransactionSeesItsOwnWrites() {
        redis.watch("jars");
        redis.multi();
        redis.set("jars", "1");
        redis.incr("jars");
        redis.get("jars");
        assertEquals(List.of("OK", 2L, "2"), redis.exec().stream().toList());
    }

    @Test
    void aWriteToAWatchedKeyAbortsTheTransaction() {
        redis.watch("jam");
        client.connect().sync().set("jam", "plum");
        redis.multi();
        redis.set("jam", "fig");
        assertTrue(redis.exec().wasDiscarded());
        assertEquals("plum", redis.get("jam"));
    }

    @Test
    void aSubscriberHearsItsChannelAndItsPattern() throws InterruptedException {
        BlockingQueue<List<String>> heard = new LinkedBlockingQueue<>();
        StatefulRedisPubSubConnection<String, String> subscriber = client.connectPubSub();
        subscriber.addListener(new RedisPubSubAdapter<>() {
            @Override
            public void message(String channel, String message) {
                heard.add(List.of(channel, message));
            }

            @Override
            public void message(String pattern, String channel, String message) {
                heard.add(List.of(pattern, channel, message));
            }
        });
        subscriber.sync().subscribe("orders");
        subscriber.sync().psubscribe("shelf.*");

        assertEquals(0, redis.publish("cellar", "wine"));
        assertEquals(1, redis.publish("orders", "tea"));
        assertEquals(1, redis.publish("shelf.top", "jam"));
        assertEquals(List.of("orders", "tea"), heard.take());
        assertEquals(List.of("shelf.*", "shelf.top", "jam"), heard.take());
    }
}
