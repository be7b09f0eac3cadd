import com.hazelcast.config.Config;
import com.hazelcast.config.NetworkConfig;
import com.hazelcast.core.Hazelcast;
import com.hazelcast.core.HazelcastInstance;
import java.util.Arrays;

/** A member with default maps, which keeps to loopback. Takes its port, then every member's. */
public final class HazelcastMember {
    private static final String LOOPBACK = "127.0.0.1";

    public static void main(String[] args) throws InterruptedException {
        Config config = new Config();
        config.setProperty("hazelcast.phone.home.enabled", "false");
        config.setProperty("hazelcast.socket.bind.any", "false");
        config.setProperty("hazelcast.local.localAddress", LOOPBACK);
        config.getJetConfig().setEnabled(false);

        NetworkConfig network = config.getNetworkConfig();
        network.setPort(Integer.parseInt(args[0])).setPortAutoIncrement(false);
        network.getInterfaces().setEnabled(true).addInterface(LOOPBACK);
        network.getJoin().getAutoDetectionConfig().setEnabled(false);
        network.getJoin().getMulticastConfig().setEnabled(false);
        var members = Arrays.stream(args).skip(1).map(port -> LOOPBACK + ":" + port).toList();
        network.getJoin().getTcpIpConfig().setEnabled(members.size() > 1).setMembers(members);
        boolean hasCp = Boolean.parseBoolean(System.getenv("HAS_CP"));
        if (hasCp) {
            config.getCPSubsystemConfig().setCPMemberCount(members.size());
        }

        HazelcastInstance member = Hazelcast.newHazelcastInstance(config);
        while (member.getCluster().getMembers().size() < members.size()) {
            Thread.sleep(100);
        }
        // Partitions are assigned on first use. Doing that now spares them a migration.
        while (member.getPartitionService().getPartition(0).getOwner() == null
                || !member.getPartitionService().isClusterSafe()) {
            Thread.sleep(100);
        }
        if (hasCp) {
            // It waits until the default group has a leader.
            member.getCPSubsystem().getAtomicLong("ready").get();
        }
        System.out.println("Hazelcast is ready");
    }
}
