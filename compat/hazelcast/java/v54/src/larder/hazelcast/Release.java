package larder.hazelcast;

import com.hazelcast.client.config.ClientConfig;

/** What is written differently for client 5.4. */
final class Release {
    private Release() {
    }

    static void useOneMember(ClientConfig config) {
        config.getNetworkConfig().setSmartRouting(false);
    }
}
