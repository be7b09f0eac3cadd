package larder.hazelcast;

import static larder.harness.Eventually.assertBecomes;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.hazelcast.topic.ITopic;
import com.hazelcast.topic.Message;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.IntStream;
import larder.harness.Race;
import org.junit.jupiter.api.Test;

/** Topics, which store nothing and deliver to whoever listens at the time. */
class TopicTest extends OnEverySetup {
    static <T> List<T> subscribe(ITopic<T> topic) {
        List<T> heard = Collections.synchronizedList(new ArrayList<>());
        topic.addMessageListener(message -> heard.add(message.getMessageObject()));
        return heard;
    }

    @Test
    void aSubscriberHearsWhatIsPublishedFromThenOn() throws Exception {
        ITopic<Object> topic = other.getTopic(name);
        topic.publish("too early");
        List<Object> heard = subscribe(client.getTopic(name));
        other.getTopic(name + "-another").publish("elsewhere");
        other.getMap(name).set("a map", "of the same name");
        topic.publish("one");
        topic.publishAll(List.of(2, Pantry.jar("three", 3)));
        assertBecomes(List.of("one", 2, Pantry.jar("three", 3)), () -> heard);
    }

    @Test
    void allSubscribersHearRacingPublishersInOneOrder() throws Exception {
        List<ITopic<Integer>> topics = List.of(client.getTopic(name), other.getTopic(name));
        List<Integer> mine = subscribe(topics.get(0));
        List<Integer> theirs = subscribe(topics.get(1));
        Race.run(4, 100, (racer, round) -> {
            topics.get(racer % 2).publish(4 * round + racer);
            return null;
        });
        assertBecomes(List.of(400, 400), () -> List.of(mine.size(), theirs.size()));
        assertEquals(mine, theirs);
        assertEquals(IntStream.range(0, 400).boxed().toList(), sorted(mine));
        List<Integer> rounds = mine.stream().map(message -> message / 4).toList();
        assertEquals(sorted(rounds), rounds, "a message overtook one that had been answered");
    }

    @Test
    void aMessageHasATimeAndAMember() throws Exception {
        CompletableFuture<Message<Object>> heard = new CompletableFuture<>();
        client.getTopic(name).addMessageListener(heard::complete);
        other.getTopic(name).publish("hello");
        assertEquals(System.currentTimeMillis(), heard.get().getPublishTime(), 60_000.0);
        assertTrue(client.getCluster().getMembers().contains(heard.get().getPublishingMember()));
    }

    @Test
    void aRemovedSubscriberHearsNothing() throws Exception {
        ITopic<String> topic = client.getTopic(name);
        List<Message<String>> removed = new CopyOnWriteArrayList<>();
        UUID registration = topic.addMessageListener(removed::add);
        List<String> kept = subscribe(topic);
        assertTrue(topic.removeMessageListener(registration));
        topic.publishAll(List.of("one", "two"));
        assertBecomes(List.of("one", "two"), () -> kept);
        assertEquals(List.of(), removed);
    }
}
