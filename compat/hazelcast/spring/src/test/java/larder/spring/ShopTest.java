package larder.spring;

import static larder.harness.Eventually.assertBecomes;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertNull;

import com.hazelcast.spring.cache.HazelcastCacheManager;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import larder.harness.Cluster;
import larder.harness.Larder;
import larder.harness.Race;
import larder.spring.Shop.News;
import larder.spring.Shop.Price;
import larder.spring.Shop.Prices;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.MethodOrderer;
import org.junit.jupiter.api.Order;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestMethodOrder;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.hazelcast.health.HazelcastHealthIndicator;
import org.springframework.boot.health.contributor.Health;
import org.springframework.boot.health.contributor.Status;
import org.springframework.cache.Cache;
import org.springframework.cache.CacheManager;
import org.springframework.context.ConfigurableApplicationContext;

/** Two instances of a Spring Boot application, on three members. */
@TestMethodOrder(MethodOrderer.OrderAnnotation.class)
class ShopTest {
    private static final Cluster CLUSTER = new Cluster(
            "--config=" + System.getProperty("repository.root") + "/compat/hazelcast/maps.toml");
    private static final List<ConfigurableApplicationContext> SHOPS = new ArrayList<>();

    private final Prices here = SHOPS.get(0).getBean(Prices.class);
    private final Prices there = SHOPS.get(1).getBean(Prices.class);

    @BeforeAll
    static void start() throws Exception {
        CLUSTER.start();
        CLUSTER.leaderOnceHealthy();
        String members = CLUSTER.members().stream()
                .map(member -> Larder.HOST + ":" + member.port("hazelcast"))
                .collect(Collectors.joining(","));
        while (SHOPS.size() < 2) {
            SHOPS.add(SpringApplication.run(
                    Shop.class, "--shop.members=" + members, "--spring.main.banner-mode=off"));
        }
    }

    @AfterAll
    static void stop() throws IOException {
        SHOPS.forEach(ConfigurableApplicationContext::close);
        CLUSTER.discard(false);
    }

    @Test
    void whatOneInstanceCachesServesTheOther() {
        Price price = here.of("plum", 250);
        assertEquals(price, there.of("plum", 250));
        assertNotEquals(price, there.of("plum", 500));
        there.change(new Price("plum", -1), 250);
        assertEquals(new Price("plum", -1), here.of("plum", 250));
    }

    @Test
    void nullIsCached() {
        assertNull(here.of("nothing", 0));
        int lookups = Prices.LOOKUPS.get();
        assertNull(there.of("nothing", 0));
        assertEquals(lookups, Prices.LOOKUPS.get());
    }

    @Test
    void evictionTakesOneEntryOrAll() {
        Price fig = here.of("fig", 1);
        Price pear = here.of("pear", 1);
        there.forget("fig", 1);
        assertNotEquals(fig, here.of("fig", 1));
        assertEquals(pear, here.of("pear", 1));
        there.forgetAll();
        assertNotEquals(pear, here.of("pear", 1));
    }

    @Test
    void withSyncOnlyOneOfManyCallersLooksUp() throws Exception {
        int lookups = Prices.LOOKUPS.get();
        Race.run(6, 5, (racer, round) -> (racer % 2 == 0 ? here : there).slowQuote(round));
        assertEquals(lookups + 5, Prices.LOOKUPS.get());
    }

    @Test
    void theServersSettingsExpireACache() throws Exception {
        Price offer = here.offer();
        assertEquals(offer, there.offer());
        assertBecomes(false, () -> offer.equals(there.offer()));
    }

    @Test
    void theManagerListsCachesThatAnotherInstanceMade() throws Exception {
        Cache cache = SHOPS.get(0).getBean(CacheManager.class).getCache("listed");
        assertNull(cache.putIfAbsent("k", 1));
        assertEquals(1, cache.putIfAbsent("k", 2).get());
        CacheManager manager = SHOPS.get(1).getBean(CacheManager.class);
        assertInstanceOf(HazelcastCacheManager.class, manager);
        assertBecomes(true, () -> manager.getCacheNames().contains("listed"));
        assertFalse(manager.getCacheNames().contains("news"), "a topic is no cache");
    }

    @Test
    void bothInstancesHearATopic() throws Exception {
        SHOPS.forEach(shop -> shop.getBean(News.class).topic.publish("open"));
        for (ConfigurableApplicationContext shop : SHOPS) {
            assertBecomes(List.of("open", "open"), () -> shop.getBean(News.class).heard);
        }
    }

    @Test
    void healthIsUp() {
        assertEquals(Status.UP, health().getStatus(), health().toString());
    }

    @Test
    @Order(Integer.MAX_VALUE)
    void cachesAndHealthOutliveAMember() throws Exception {
        List<Price> prices = IntStream.range(1, 30).mapToObj(n -> here.of("sloe", n)).toList();
        CLUSTER.member(0).kill();
        assertEquals(prices, IntStream.range(1, 30).mapToObj(n -> there.of("sloe", n)).toList());
        assertBecomes(Status.UP, () -> health().getStatus());
    }

    private static Health health() {
        return SHOPS.get(0).getBean(HazelcastHealthIndicator.class).health();
    }
}
