package larder.nifi;

/** The names that NiFi 1.x gives its cache services. */
final class Release {
    static final String MAP_CLIENT = "DistributedMapCacheClientService";
    static final String SET_CLIENT = "DistributedSetCacheClientService";

    private Release() {
    }
}
