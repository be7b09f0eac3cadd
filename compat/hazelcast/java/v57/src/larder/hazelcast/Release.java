package larder.hazelcast;

import com.hazelcast.client.config.ClientConfig;
import com.hazelcast.client.config.RoutingMode;

/** What is written differently for client 5.7. */
final class Release {
    private Release() {
    }

    static void useOneMember(ClientConfig config) {
        config.getNetworkConfig().getClusterRoutingConfig()
                .setRoutingMode(RoutingMode.SINGLE_MEMBER);
    }
}
