package larder.hazelcast;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;

import com.hazelcast.core.EntryEvent;
import com.hazelcast.core.EntryListener;
import com.hazelcast.map.IMap;
import com.hazelcast.map.MapEvent;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.Stream;
import larder.harness.Eventually;

/** Writes down a map's events, as in "UPDATED key old new" or "CLEAR_ALL 3". */
class Heard<K, V> implements EntryListener<K, V> {
    private final BlockingQueue<String> events = new LinkedBlockingQueue<>();

    static <K, V> Heard<K, V> on(IMap<K, V> map) {
        Heard<K, V> heard = new Heard<>();
        map.addEntryListener(heard, true);
        return heard;
    }

    /** The next events are these, in this order. */
    void expect(String... expected) throws InterruptedException {
        assertEquals(List.of(expected), take(expected.length));
    }

    /** The next events are these, in any order: only those of one key have an order. */
    void expectUnordered(String... expected) throws InterruptedException {
        assertEquals(Stream.of(expected).sorted().toList(),
                take(expected.length).stream().sorted().toList());
    }

    void expectNoMore() throws InterruptedException {
        assertNull(events.poll(300, MILLISECONDS));
    }

    /** The next events; fewer if they do not come. */
    List<String> take(int count) throws InterruptedException {
        List<String> taken = new ArrayList<>();
        while (taken.size() < count) {
            String event = events.poll(Eventually.PATIENCE.toSeconds(), SECONDS);
            if (event == null) {
                break;
            }
            taken.add(event);
        }
        return taken;
    }

    boolean isEmpty() {
        return events.isEmpty();
    }

    @Override
    public void entryAdded(EntryEvent<K, V> event) {
        note(event);
    }

    @Override
    public void entryUpdated(EntryEvent<K, V> event) {
        note(event);
    }

    @Override
    public void entryRemoved(EntryEvent<K, V> event) {
        note(event);
    }

    @Override
    public void entryEvicted(EntryEvent<K, V> event) {
        note(event);
    }

    @Override
    public void entryExpired(EntryEvent<K, V> event) {
        note(event);
    }

    @Override
    public void mapCleared(MapEvent event) {
        events.add(event.getEventType() + " " + event.getNumberOfEntriesAffected());
    }

    @Override
    public void mapEvicted(MapEvent event) {
        mapCleared(event);
    }

    private void note(EntryEvent<K, V> event) {
        events.add("%s %s %s %s".formatted(
                event.getEventType(), event.getKey(), event.getOldValue(), event.getValue()));
    }
}
