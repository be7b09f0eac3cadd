package larder.hazelcast;

/** Whether a client connects to every member, or to one that must forward. */
public enum Routing {
    SMART,
    SINGLE_MEMBER
}
