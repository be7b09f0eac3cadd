import java.io.File;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Proxy;
import java.util.Arrays;
import org.apache.nifi.distributed.cache.server.EvictionPolicy;
import org.apache.nifi.distributed.cache.server.map.StandardMapCacheServer;
import org.apache.nifi.logging.ComponentLog;

/** Runs NiFi's map cache server alone. Arguments: a port, and optionally a Persistence Directory. */
public class NifiServer {
    /** More than any comparison stores, so that nothing is evicted. */
    private static final int ENTRIES_MAX = 100_000_000;

    // NiFi's defaults.
    private static final EvictionPolicy EVICTION = EvictionPolicy.LFU;
    private static final int READ_BYTES_MAX = 1 << 20;

    public static void main(String[] arguments) throws Exception {
        int port = Integer.parseInt(arguments[0]);
        File directory = arguments.length > 1 ? new File(arguments[1]) : null;
        new StandardMapCacheServer(quietLog(), "peer", null, port, ENTRIES_MAX, EVICTION, directory, READ_BYTES_MAX)
                .start();
        System.out.println("NiFi is ready");
        Thread.currentThread().join();
    }

    /** Prints only trouble. The mock's log keeps every message, which would slow the server unfairly. */
    private static ComponentLog quietLog() {
        InvocationHandler handler = (log, method, arguments) -> {
            if (method.getName().equals("warn") || method.getName().equals("error")) {
                System.err.println(Arrays.deepToString(arguments));
            }
            return method.getReturnType() == boolean.class ? false : null;
        };
        Class<?>[] interfaces = {ComponentLog.class};
        return (ComponentLog) Proxy.newProxyInstance(ComponentLog.class.getClassLoader(), interfaces, handler);
    }
}
