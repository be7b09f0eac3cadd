package larder.nifi;

/** The names that NiFi 2.x gives its cache services. */
final class Release {
    static final String MAP_CLIENT = "MapCacheClientService";
    static final String SET_CLIENT = "SetCacheClientService";

    private Release() {
    }
}
