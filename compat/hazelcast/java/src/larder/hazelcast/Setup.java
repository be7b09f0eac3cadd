package larder.hazelcast;

import larder.harness.Cluster;

/** A number of members, and a way to reach them. */
public enum Setup {
    ONE(1, Routing.SMART),
    THREE(Cluster.SIZE, Routing.SMART),
    ONE_OF_THREE(Cluster.SIZE, Routing.SINGLE_MEMBER);

    final int size;
    final Routing routing;

    Setup(int size, Routing routing) {
        this.size = size;
        this.routing = routing;
    }
}
