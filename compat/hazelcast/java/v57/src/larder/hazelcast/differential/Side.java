package larder.hazelcast.differential;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.hazelcast.core.EntryAdapter;
import com.hazelcast.core.EntryEvent;
import com.hazelcast.core.EntryListener;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import com.hazelcast.map.MapEvent;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Function;
import java.util.stream.Collectors;
import larder.harness.Eventually;

/** One map on one of the two servers, as two clients see it, and the events that they heard. */
final class Side implements AutoCloseable {
    private static final String LAST_VALUE = "the program has ended";

    private final List<IMap<Object, Object>> maps;
    private final List<Runnable> cancellations = new ArrayList<>();
    /** By listener and key, since events of different keys have no order. */
    private final Map<String, List<String>> events = new ConcurrentHashMap<>();
    private final AtomicInteger wholeMapEventCount = new AtomicInteger();

    Side(List<HazelcastInstance> clients, String name) {
        maps = clients.stream().map(client -> client.<Object, Object>getMap(name)).toList();
    }

    IMap<Object, Object> map(int client) {
        return maps.get(client);
    }

    String outcomeOf(Call call) {
        try {
            return Text.of(call.action().apply(this));
        } catch (RuntimeException failure) {
            return "throws " + failure.getClass().getSimpleName();
        }
    }

    /** Registers a listener that notes its events under a label. */
    void listen(int client, String label, Function<EntryListener<Object, Object>, UUID> register) {
        UUID registration = register.apply(new EntryAdapter<>() {
            @Override
            public void onEntryEvent(EntryEvent<Object, Object> event) {
                // A member's predicates fail on that value only if they have met another type.
                if (!LAST_VALUE.equals(event.getValue())) {
                    note(label + ", key " + Text.of(event.getKey()), event.getEventType() + " "
                            + Text.of(event.getOldValue()) + " " + Text.of(event.getValue()));
                }
            }

            @Override
            public void onMapEvent(MapEvent event) {
                note(label, event.getEventType() + " " + event.getNumberOfEntriesAffected());
                wholeMapEventCount.incrementAndGet();
            }
        });
        cancellations.add(() -> map(client).removeEntryListener(registration));
    }

    /** Writes each key once more, and waits until both clients have heard that. */
    void awaitEvents(List<Object> keys) throws InterruptedException {
        CountDownLatch unheard = new CountDownLatch(maps.size() * keys.size());
        for (IMap<Object, Object> map : maps) {
            UUID registration = map.addEntryListener(new EntryAdapter<>() {
                @Override
                public void onEntryEvent(EntryEvent<Object, Object> event) {
                    if (LAST_VALUE.equals(event.getValue())) {
                        unheard.countDown();
                    }
                }
            }, true);
            cancellations.add(() -> map.removeEntryListener(registration));
        }
        map(0).putAll(keys.stream().collect(Collectors.toMap(key -> key, key -> LAST_VALUE)));
        assertTrue(unheard.await(Eventually.PATIENCE.toSeconds(), SECONDS), "events are missing");
    }

    Map<String, List<String>> events() {
        return events;
    }

    int wholeMapEventCount() {
        return wholeMapEventCount.get();
    }

    @Override
    public void close() {
        cancellations.forEach(Runnable::run);
        maps.forEach(IMap::destroy);
    }

    private void note(String stream, String event) {
        events.computeIfAbsent(stream, key -> new CopyOnWriteArrayList<>()).add(event);
    }
}
