package larder.hazelcast;

import static org.junit.jupiter.api.Assertions.assertAll;

import com.hazelcast.core.HazelcastInstance;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.extension.BeforeAllCallback;
import org.junit.jupiter.api.extension.ExtensionContext;

/** The members and clients that serve every test that kills nothing. Each starts when needed. */
public final class Shared implements BeforeAllCallback {
    private static final Map<Integer, Grid> GRIDS = new HashMap<>();
    private static final Map<Setup, List<HazelcastInstance>> CLIENTS = new HashMap<>();

    /** Two clients. With single-member routing, each is on a member of its own. */
    public static synchronized List<HazelcastInstance> clients(Setup setup) throws Exception {
        if (!CLIENTS.containsKey(setup)) {
            Grid grid = grid(setup);
            CLIENTS.put(setup,
                    List.of(grid.connect(setup.routing, 1), grid.connect(setup.routing, 2)));
        }
        return CLIENTS.get(setup);
    }

    static synchronized Grid grid(Setup setup) throws Exception {
        if (!GRIDS.containsKey(setup.size)) {
            GRIDS.put(setup.size, new Grid());
            GRIDS.get(setup.size).start(setup.size);
        }
        return GRIDS.get(setup.size);
    }

    @Override
    public void beforeAll(ExtensionContext context) {
        AutoCloseable atTheEnd =
                () -> assertAll(GRIDS.values().stream().map(grid -> () -> grid.discard(false)));
        context.getRoot().getStore(ExtensionContext.Namespace.GLOBAL)
                .getOrComputeIfAbsent(Shared.class, key -> atTheEnd);
    }
}
