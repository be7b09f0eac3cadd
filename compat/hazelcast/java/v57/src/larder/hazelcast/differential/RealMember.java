package larder.hazelcast.differential;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.hazelcast.config.AdvancedNetworkConfig;
import com.hazelcast.config.Config;
import com.hazelcast.config.JoinConfig;
import com.hazelcast.config.MapConfig;
import com.hazelcast.config.ServerSocketEndpointConfig;
import com.hazelcast.core.Hazelcast;
import com.hazelcast.core.HazelcastInstance;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * A real Hazelcast member that talks only on loopback. The differential test embeds one, and
 * the script real-member runs this file by itself, with the flags that were meant for Larder.
 */
public final class RealMember {
    private static final String HOST = "127.0.0.1";
    private static final Pattern SETTING = Pattern.compile(
            "\\[maps.\"hazelcast:(.*)\"]|(ttl|max-idle) = \"(\\d+)s\"");

    private RealMember() {
    }

    /** The peers include this member, and are none if it is alone. */
    static Config config(int clientPort, int peerPort, List<String> peers) {
        Config config = new Config()
                .setProperty("hazelcast.phone.home.enabled", "false")
                .setProperty("hazelcast.socket.bind.any", "false")
                .setProperty("hazelcast.logging.type", "none")
                .setProperty("hazelcast.wait.seconds.before.join", "0")
                // These only shorten waits: for an invalidation, and for an unread entry's expiry.
                .setProperty("hazelcast.map.invalidation.batch.enabled", "false")
                .setProperty("hazelcast.internal.map.expiration.task.period.seconds", "1")
                .setProperty("hazelcast.internal.map.expiration.cleanup.percentage", "100")
                .setProperty("hazelcast.internal.map.expiration.cleanup.operation.count", "271");
        config.getJetConfig().setEnabled(false);
        config.getTopicConfig("default").setGlobalOrderingEnabled(true);
        AdvancedNetworkConfig network = config.getAdvancedNetworkConfig().setEnabled(true)
                .setMemberEndpointConfig(endpoint(peerPort))
                .setClientEndpointConfig(endpoint(clientPort));
        JoinConfig join = network.getJoin();
        join.getAutoDetectionConfig().setEnabled(false);
        join.getMulticastConfig().setEnabled(false);
        join.getTcpIpConfig().setEnabled(!peers.isEmpty()).setMembers(peers);
        return config;
    }

    public static void main(String[] arguments) throws IOException {
        Map<String, String> flags = new HashMap<>();
        List<String> words =
                Stream.of(arguments).flatMap(word -> Stream.of(word.split("=", 2))).toList();
        for (int flag = 0; flag < words.size(); flag += 2) {
            flags.put(words.get(flag), words.get(flag + 1));
        }
        List<String> peers = Stream.ofNullable(flags.get("--members"))
                .flatMap(list -> Stream.of(list.split(","))).toList();
        int clientPort = port(flags.get("--hazelcast-port"));
        Config config = config(clientPort, port(flags.get("--peer-port")), peers);
        copySettings(Path.of(flags.get("--config")), config);
        HazelcastInstance member = Hazelcast.newHazelcastInstance(config);

        int adminPort = port(flags.get("--admin-port"));
        try (ServerSocket admin = new ServerSocket(adminPort, 1, InetAddress.getByName(HOST))) {
            System.out.printf("larder is ready: hazelcast=%s:%d admin=%s:%d%n",
                    HOST, clientPort, HOST, adminPort);
            while (true) {
                try (Socket status = admin.accept()) {
                    // Asking for an owner is what makes a member assign the partitions.
                    if (member.getCluster().getMembers().size() == peers.size()
                            && member.getPartitionService().getPartition(0).getOwner() != null
                            && member.getPartitionService().isClusterSafe()) {
                        status.getOutputStream().write("\"leader\": 0\n".getBytes(UTF_8));
                    }
                }
            }
        }
    }

    /** A free port, unless the flag names one. */
    static int port(String flag) throws IOException {
        if (flag.matches("[1-9]\\d*")) {
            return Integer.parseInt(flag);
        }
        try (ServerSocket probe = new ServerSocket(0, 1, InetAddress.getByName(HOST))) {
            return probe.getLocalPort();
        }
    }

    private static ServerSocketEndpointConfig endpoint(int port) {
        ServerSocketEndpointConfig endpoint = new ServerSocketEndpointConfig()
                .setPort(port).setPortAutoIncrement(false).setReuseAddress(true);
        endpoint.getInterfaces().setEnabled(true).addInterface(HOST);
        return endpoint;
    }

    private static void copySettings(Path file, Config config) throws IOException {
        MapConfig map = new MapConfig();
        for (Matcher setting = SETTING.matcher(Files.readString(file)); setting.find(); ) {
            if (setting.group(1) != null) {
                map = new MapConfig(setting.group(1));
                config.addMapConfig(map);
            } else if (setting.group(2).equals("ttl")) {
                map.setTimeToLiveSeconds(Integer.parseInt(setting.group(3)));
            } else {
                map.setMaxIdleSeconds(Integer.parseInt(setting.group(3)));
            }
        }
    }
}
