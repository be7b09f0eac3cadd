package larder.harness;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.api.extension.AfterEachCallback;
import org.junit.jupiter.api.extension.BeforeEachCallback;
import org.junit.jupiter.api.extension.ExtensionContext;

/** Gives each test the real binary, with default durability and an empty data directory. */
public final class Larder implements BeforeEachCallback, AfterEachCallback {
    public static final String HOST = "127.0.0.1";

    private static final List<String> LISTENERS =
            List.of("nifi", "nifi-set", "hazelcast", "redis", "admin");
    private static final Pattern ADDRESS = Pattern.compile("([a-z-]+)=\\S+:(\\d+)");
    private static final long PATIENCE_SECONDS = 30;

    private final Map<String, Integer> ports = new HashMap<>();
    private final List<String> flags;
    private Path home;
    private Process process;
    private boolean killed;

    public Larder(String... flags) {
        this.flags = List.of(flags);
    }

    /** The port of a listener, by the name that it has in the ready line. */
    public int port(String listener) {
        return ports.get(listener);
    }

    /** Sends SIGKILL. */
    public void kill() throws InterruptedException {
        killed |= process.isAlive();
        process.destroyForcibly().waitFor();
    }

    /** Sends SIGTERM, and expects a clean exit. */
    public void stop() throws InterruptedException {
        // Process.destroy would also close the pipe that the server prints to.
        process.toHandle().destroy();
        assertTrue(process.waitFor(PATIENCE_SECONDS, TimeUnit.SECONDS), "SIGTERM was ignored");
        assertEquals(0, process.exitValue(), "exit status after SIGTERM");
    }

    /** Sends a signal by its name, such as STOP. */
    public void signal(String name) throws IOException, InterruptedException {
        String command = "kill -" + name + " " + process.pid();
        assertEquals(0, new ProcessBuilder("sh", "-c", command).start().waitFor(), command);
    }

    /** A later start keeps the directory and the ports, so that clients can carry on. */
    public void start() throws Exception {
        launch();
        awaitReady();
    }

    void launch() throws IOException {
        if (home == null) {
            home = Files.createTempDirectory("larder-compat-");
        }
        List<String> command = new ArrayList<>(List.of(binary(), "serve"));
        command.addAll(flags);
        command.addAll(List.of("--data", home.resolve("data").toString()));
        for (String listener : LISTENERS) {
            command.add("--" + listener + "-port");
            command.add(ports.getOrDefault(listener, 0).toString());
        }
        killed = false;
        process = new ProcessBuilder(command)
                .redirectError(ProcessBuilder.Redirect.appendTo(log().toFile()))
                .start();
    }

    void awaitReady() throws Exception {
        FutureTask<String> firstLine = new FutureTask<>(process.inputReader()::readLine);
        new Thread(firstLine).start();
        String line = firstLine.get(PATIENCE_SECONDS, TimeUnit.SECONDS);
        assertTrue(line != null && line.startsWith("larder is ready:"), "first line: " + line);
        for (Matcher address = ADDRESS.matcher(line); address.find(); ) {
            ports.put(address.group(1), Integer.valueOf(address.group(2)));
        }
    }

    @Override
    public void beforeEach(ExtensionContext context) throws Exception {
        start();
    }

    @Override
    public void afterEach(ExtensionContext context) throws IOException, InterruptedException {
        discard(context.getExecutionException().isPresent());
    }

    /** Ends the server and deletes its files. Fails if it had ended by itself. */
    public void discard(boolean showLog) throws IOException, InterruptedException {
        boolean survived = killed || process != null && process.isAlive();
        if (survived) {
            kill();
        }
        if (!survived || showLog) {
            System.err.println("The server's log:\n" + Files.readString(log()));
        }
        try (Stream<Path> paths = Files.walk(home)) {
            for (Path path : paths.sorted(Comparator.reverseOrder()).toList()) {
                Files.delete(path);
            }
        }
        assertTrue(survived, "the server ended without being killed");
    }

    private Path log() {
        return home.resolve("stderr");
    }

    static String binary() {
        String built = System.getProperty("repository.root") + "/target/release/larder";
        return System.getenv().getOrDefault("LARDER_BIN", built);
    }
}
