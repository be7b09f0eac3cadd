package larder.hazelcast;

import static larder.harness.Eventually.assertBecomes;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.hazelcast.core.DistributedObject;
import com.hazelcast.core.DistributedObjectEvent;
import com.hazelcast.core.DistributedObjectListener;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import com.hazelcast.partition.Partition;
import com.hazelcast.topic.ITopic;
import com.hazelcast.transaction.TransactionContext;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;

/** What a client learns of the cluster and of the objects in it. */
class ClusterTest extends OnEverySetup {
    @Test
    void membersShareThePartitions() throws Exception {
        assertEquals(
                Shared.grid(setup).members().stream().map(member -> member.port("hazelcast"))
                        .sorted().toList(),
                client.getCluster().getMembers().stream()
                        .map(member -> member.getAddress().getPort()).sorted().toList());
        Set<Partition> partitions = client.getPartitionService().getPartitions();
        assertEquals(271, partitions.size());
        assertBecomes(client.getCluster().getMembers(),
                () -> partitions.stream().map(Partition::getOwner).collect(Collectors.toSet()));
    }

    @Test
    void objectsAreListedUntilTheyAreDestroyed() throws Exception {
        // Listing makes a client forget objects that it opens meanwhile, so this one is not shared.
        HazelcastInstance lister = Shared.grid(setup).connect(setup.routing, 0);
        Supplier<List<String>> listed = () -> lister.getDistributedObjects().stream()
                .filter(object -> object.getName().equals(name))
                .map(DistributedObject::getServiceName).sorted().toList();
        IMap<Object, Object> empty = map();
        ITopic<Object> topic = client.getTopic(name);
        assertBecomes(List.of("hz:impl:mapService", "hz:impl:topicService"), listed);
        empty.destroy();
        assertBecomes(List.of("hz:impl:topicService"), listed);
        topic.destroy();
        assertBecomes(List.of(), listed);
        lister.shutdown();
    }

    @Test
    void aDestroyedMapLosesItsEntriesAndLocksAndItsNameIsFree() {
        map().putAll(squares(100));
        map().lock(1);
        map().destroy();
        assertEquals(0, theirs().size());
        assertFalse(theirs().isLocked(1));
        theirs().set(1, "again");
        assertEquals(Map.of(1, "again"), Map.copyOf(map()));
    }

    @Test
    void creationAndDestructionAreHeardOnce() throws Exception {
        List<String> heard = new CopyOnWriteArrayList<>();
        UUID registration = client.addDistributedObjectListener(new DistributedObjectListener() {
            @Override
            public void distributedObjectCreated(DistributedObjectEvent event) {
                if (event.getObjectName().equals(name)) {
                    heard.add(event.getEventType() + " " + event.getServiceName());
                }
            }

            @Override
            public void distributedObjectDestroyed(DistributedObjectEvent event) {
                distributedObjectCreated(event);
            }
        });
        theirs().set(1, 1);
        assertBecomes(List.of("CREATED hz:impl:mapService"), () -> heard);
        theirs().destroy();
        assertBecomes(List.of("CREATED hz:impl:mapService", "DESTROYED hz:impl:mapService"),
                () -> heard);
        assertTrue(client.removeDistributedObjectListener(registration));
    }

    @Test
    void anEmptyTransactionCommitsOrRollsBack() {
        assertEquals("done", client.executeTransaction(context -> "done"));
        TransactionContext context = client.newTransactionContext();
        context.beginTransaction();
        context.rollbackTransaction();
    }

    @Test
    void listenersForLostPartitionsMayRegister() {
        assertTrue(map().removePartitionLostListener(map().addPartitionLostListener(lost -> { })));
        var partitions = client.getPartitionService();
        assertTrue(partitions.removePartitionLostListener(
                partitions.addPartitionLostListener(lost -> { })));
    }

    @Test
    void pingsKeepAWaitingClientConnected() throws Exception {
        HazelcastInstance impatient = Shared.grid(setup).connect(setup.routing, 0, config -> config
                .setProperty("hazelcast.client.heartbeat.interval", "200")
                .setProperty("hazelcast.client.heartbeat.timeout", "3000"));
        map().lock("jam");
        // A put is not sent again, so it fails if its connection is given up.
        var put = new Background<>(() -> impatient.getMap(name).put("jam", "fig"));
        Thread.sleep(4000);
        map().set("jam", "plum");
        map().unlock("jam");
        assertEquals("plum", put.result());
        impatient.shutdown();
    }
}
