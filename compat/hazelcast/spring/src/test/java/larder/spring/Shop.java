package larder.spring;

import com.hazelcast.client.config.ClientConfig;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.topic.ITopic;
import java.io.Serializable;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.cache.annotation.CacheEvict;
import org.springframework.cache.annotation.CachePut;
import org.springframework.cache.annotation.Cacheable;
import org.springframework.cache.annotation.EnableCaching;
import org.springframework.context.annotation.Bean;

/** An application that knows only Hazelcast. Boot makes its client, caches and health check. */
@SpringBootApplication
@EnableCaching
class Shop {
    record Price(String item, int pence) implements Serializable {
    }

    /** Each answer holds the number of the lookup that made it, which shows what was cached. */
    static class Prices {
        /** Counts for every instance of the application. */
        static final AtomicInteger LOOKUPS = new AtomicInteger();

        @Cacheable("prices")
        public Price of(String item, int grams) {
            int lookup = LOOKUPS.incrementAndGet();
            return grams == 0 ? null : new Price(item, lookup);
        }

        @CachePut(cacheNames = "prices", key = "new org.springframework.cache.interceptor"
                + ".SimpleKey(#p0.item, #p1)")
        public Price change(Price price, int grams) {
            return price;
        }

        @CacheEvict("prices")
        public void forget(String item, int grams) {
        }

        @CacheEvict(cacheNames = "prices", allEntries = true)
        public void forgetAll() {
        }

        @Cacheable(cacheNames = "quotes", sync = true)
        public Price slowQuote(int number) throws InterruptedException {
            Thread.sleep(50);
            return new Price("quote", LOOKUPS.incrementAndGet());
        }

        @Cacheable("brief-offers")
        public Price offer() {
            return new Price("offer", LOOKUPS.incrementAndGet());
        }
    }

    static class News {
        final List<String> heard = new CopyOnWriteArrayList<>();
        final ITopic<String> topic;

        News(HazelcastInstance hazelcast) {
            topic = hazelcast.getTopic("news");
            topic.addMessageListener(message -> heard.add(message.getMessageObject()));
        }
    }

    @Bean
    ClientConfig clientConfig(@Value("${shop.members}") String[] members) {
        ClientConfig config = new ClientConfig().setProperty("hazelcast.logging.type", "none");
        config.getNetworkConfig().addAddress(members).getAutoDetectionConfig().setEnabled(false);
        return config;
    }

    @Bean
    Prices prices() {
        return new Prices();
    }

    @Bean
    News news(HazelcastInstance hazelcast) {
        return new News(hazelcast);
    }
}
