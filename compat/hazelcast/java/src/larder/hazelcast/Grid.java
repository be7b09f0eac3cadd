package larder.hazelcast;

import com.hazelcast.client.HazelcastClient;
import com.hazelcast.client.config.ClientConfig;
import com.hazelcast.config.NearCacheConfig;
import com.hazelcast.core.HazelcastInstance;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import larder.harness.Cluster;
import larder.harness.Larder;
import org.junit.jupiter.api.extension.AfterEachCallback;
import org.junit.jupiter.api.extension.ExtensionContext;

/** One member or three, and the clients that were connected to them. */
public final class Grid implements AfterEachCallback {
    private static final String SETTINGS =
            "--config=" + System.getProperty("repository.root") + "/compat/hazelcast/maps.toml";

    private final List<HazelcastInstance> clients = new CopyOnWriteArrayList<>();
    private Larder lone;
    private Cluster cluster;

    /** A later start keeps the directories and the ports. */
    void start(int size) throws Exception {
        if (size == 1) {
            lone = lone == null ? new Larder(SETTINGS, "--peer-port=off") : lone;
            lone.start();
        } else {
            cluster = cluster == null ? new Cluster(SETTINGS) : cluster;
            cluster.start();
            awaitHealth();
        }
    }

    /** Waits until each of three members has its copies. */
    void awaitHealth() throws IOException, InterruptedException {
        cluster.leaderOnceHealthy();
    }

    /** Adds a fourth member to three. */
    Larder grow() throws Exception {
        return cluster.grow();
    }

    List<Larder> members() {
        return cluster == null ? List.of(lone) : cluster.members();
    }

    /** The member that a client takes for the primary of a key. */
    Larder ownerOf(Object key, HazelcastInstance client) {
        int port = client.getPartitionService().getPartition(key).getOwner().getAddress().getPort();
        return members().stream().filter(member -> member.port("hazelcast") == port)
                .findAny().orElseThrow();
    }

    /** A key whose primary is that member. */
    String keyOn(Larder member, String prefix, HazelcastInstance client) {
        return IntStream.range(0, 1000).mapToObj(number -> prefix + number)
                .filter(key -> ownerOf(key, client) == member).findFirst().orElseThrow();
    }

    /** A client that tries the members in turn, from the one with that number. */
    HazelcastInstance connect(Routing routing, int first) {
        return connect(routing, first, config -> { });
    }

    HazelcastInstance connect(Routing routing, int first, Consumer<ClientConfig> adjust) {
        List<Integer> ports = new ArrayList<>();
        members().forEach(member -> ports.add(member.port("hazelcast")));
        Collections.rotate(ports, -first);
        ClientConfig config = configFor(ports);
        if (routing == Routing.SINGLE_MEMBER) {
            Release.useOneMember(config);
        }
        adjust.accept(config);
        HazelcastInstance client = HazelcastClient.newHazelcastClient(config);
        clients.add(client);
        return client;
    }

    /** The defaults, but for a near cache on maps named near-*, and no search for members. */
    public static ClientConfig configFor(List<Integer> ports) {
        ClientConfig config = new ClientConfig();
        config.getNetworkConfig().getAutoDetectionConfig().setEnabled(false);
        ports.forEach(port -> config.getNetworkConfig().addAddress(Larder.HOST + ":" + port));
        config.setProperty("hazelcast.client.shuffle.member.list", "false");
        return config.addNearCacheConfig(new NearCacheConfig("near-*"));
    }

    void discard(boolean showLogs) throws IOException, InterruptedException {
        clients.forEach(HazelcastInstance::shutdown);
        if (cluster != null) {
            cluster.discard(showLogs);
        } else if (lone != null) {
            lone.discard(showLogs);
        }
    }

    @Override
    public void afterEach(ExtensionContext context) throws IOException, InterruptedException {
        discard(context.getExecutionException().isPresent());
    }
}
