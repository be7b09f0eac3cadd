package larder.nifi;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.FutureTask;
import larder.harness.Cluster;
import larder.harness.Larder;
import org.apache.nifi.processors.standard.DetectDuplicate;
import org.apache.nifi.util.TestRunner;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

/** Three NiFi nodes, each with DetectDuplicate and a member of its own, fed overlapping streams. */
class ClusterTest extends Canvas {
    private static final int IDENTIFIERS = 1400;

    @RegisterExtension
    final Cluster cluster = new Cluster();

    @Test
    void everyIdentifierPassesOnce() throws Exception {
        List<Node> nodes = feed("first", new CountDownLatch(0));
        awaitWithoutFailure(nodes);
        assertEquals(IDENTIFIERS, assertEachPassedOnce(nodes));
    }

    @Test
    void theOthersCarryOnWhenAMemberIsKilled() throws Exception {
        loseLeaderThenFollower(Larder::kill, Larder::start);
    }

    @Test
    void theOthersCarryOnWhenAMemberIsFrozen() throws Exception {
        loseLeaderThenFollower(member -> member.signal("STOP"), member -> member.signal("CONT"));
    }

    private void loseLeaderThenFollower(Action harm, Action mend) throws Exception {
        for (int pastLeader = 0; pastLeader < 2; pastLeader++) {
            int victim = (cluster.leaderOnceHealthy() + pastLeader) % Cluster.SIZE;
            CountDownLatch underWay = new CountDownLatch(IDENTIFIERS / 4);
            List<Node> nodes = feed("round " + pastLeader, underWay);
            underWay.await();
            harm.on(cluster.member(victim));

            List<Node> others = new ArrayList<>(nodes);
            others.remove(victim);
            assertTrue(others.stream().anyMatch(node -> !node.work.isDone()), "harmed too late");
            awaitWithoutFailure(others);
            mend.on(cluster.member(victim));
            nodes.get(victim).work.get();
            assertTrue(assertEachPassedOnce(nodes) >= IDENTIFIERS * 6 / 7 - 1);
        }
    }

    private List<Node> feed(String round, CountDownLatch progress) throws Exception {
        List<Node> nodes = new ArrayList<>();
        for (int number = 0; number < Cluster.SIZE; number++) {
            TestRunner detect = connect(DetectDuplicate.class, Release.MAP_CLIENT,
                    cluster.member(number).port("nifi"));
            detect.setProperty(DetectDuplicate.DISTRIBUTED_CACHE_SERVICE, CACHE);
            detect.setProperty(DetectDuplicate.FLOWFILE_DESCRIPTION, "node " + number);
            nodes.add(new Node(detect, stream(round, number), progress));
        }
        nodes.forEach(node -> new Thread(node.work).start());
        return nodes;
    }

    /** The identifiers go in turn to each of the seven sets of one, two or three nodes. */
    private static List<String> stream(String round, int node) {
        List<String> stream = new ArrayList<>();
        for (int identifier = 0; identifier < IDENTIFIERS; identifier++) {
            if (((identifier % 7 + 1) >> node & 1) == 1) {
                stream.add(round + "/" + identifier);
            }
        }
        return stream;
    }

    private static void awaitWithoutFailure(List<Node> nodes) throws Exception {
        for (Node node : nodes) {
            node.work.get();
            assertNull(node.failed, "the identifier routed to failure");
        }
    }

    /** Returns how many identifiers were judged. */
    private static int assertEachPassedOnce(List<Node> nodes) {
        Map<String, Integer> passes = new HashMap<>();
        nodes.forEach(node -> node.passes.forEach(
                (identifier, count) -> passes.merge(identifier, count, Integer::sum)));
        for (Node node : nodes) {
            // Its member may have stored it before dying. That FlowFile is in `failure`.
            passes.remove(node.failed, 0);
        }
        passes.forEach((identifier, count) -> assertEquals(1, count, "passes of " + identifier));
        return passes.size();
    }

    private interface Action {
        void on(Larder member) throws Exception;
    }

    /** Works through its stream until the end, or the first failure. */
    private static final class Node {
        final Map<String, Integer> passes = new HashMap<>();
        final FutureTask<Void> work;
        String failed;

        Node(TestRunner detect, List<String> stream, CountDownLatch progress) {
            work = new FutureTask<>(() -> run(detect, stream, progress), null);
        }

        private void run(TestRunner detect, List<String> stream, CountDownLatch progress) {
            for (String identifier : stream) {
                if (!isJudged(detect, identifier)) {
                    failed = identifier;
                    return;
                }
                passes.put(identifier, detect.getFlowFilesForRelationship("non-duplicate").size());
                progress.countDown();
            }
        }

        private static boolean isJudged(TestRunner detect, String identifier) {
            try {
                send(detect, "", Map.of("hash.value", identifier));
            } catch (AssertionError thrown) {
                // NiFi's client throws this if a connection closes as it leaves the pool.
                if (thrown.getCause() instanceof NullPointerException) {
                    return false;
                }
                throw thrown;
            }
            return detect.getFlowFilesForRelationship("failure").isEmpty();
        }
    }
}
