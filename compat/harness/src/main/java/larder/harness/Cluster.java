package larder.harness;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertAll;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.junit.jupiter.api.extension.AfterEachCallback;
import org.junit.jupiter.api.extension.BeforeEachCallback;
import org.junit.jupiter.api.extension.ExtensionContext;

/** Gives each test three members, numbered as their cluster numbers them. */
public final class Cluster implements BeforeEachCallback, AfterEachCallback {
    public static final int SIZE = 3;

    private static final Pattern LEADER = Pattern.compile("\"leader\": (\\d+)");

    /** Bound but not listening, which keeps a port for its member and refuses connections. */
    private final List<Socket> peerPorts = new ArrayList<>();
    private final List<Larder> members = new ArrayList<>();
    private final List<String> flags;

    public Cluster(String... flags) {
        this.flags = List.of(flags);
    }

    public Larder member(int number) {
        return members.get(number);
    }

    public List<Larder> members() {
        return List.copyOf(members);
    }

    /** Waits until every copy is in sync, and returns the number of the Raft leader. */
    public int leaderOnceHealthy() throws IOException, InterruptedException {
        String port = "--admin-port=" + member(0).port("admin");
        while (true) {
            Process status = new ProcessBuilder(Larder.binary(), "status", "--json", port).start();
            String report = new String(status.getInputStream().readAllBytes(), UTF_8);
            if (status.waitFor() == 0) {
                Matcher leader = LEADER.matcher(report);
                assertTrue(leader.find(), report);
                return Integer.parseInt(leader.group(1));
            }
            Thread.sleep(100);
        }
    }

    /** Starts every member: afresh the first time, and later with its directory and ports. */
    public void start() throws Exception {
        if (members.isEmpty()) {
            chooseFounders();
        }
        for (Larder member : members) {
            member.launch();
        }
        for (Larder member : members) {
            member.awaitReady();
        }
    }

    /** Starts one more member, which joins through the founders. */
    public Larder grow() throws Exception {
        Larder joiner = addMember(reservePort());
        joiner.start();
        return joiner;
    }

    /** Ends the members and deletes their files. Fails if one had ended by itself. */
    public void discard(boolean showLogs) throws IOException {
        for (Socket socket : peerPorts) {
            socket.close();
        }
        assertAll(members.stream().map(member -> () -> member.discard(showLogs)));
    }

    @Override
    public void beforeEach(ExtensionContext context) throws Exception {
        start();
    }

    @Override
    public void afterEach(ExtensionContext context) throws IOException {
        discard(context.getExecutionException().isPresent());
    }

    private void chooseFounders() throws IOException {
        while (peerPorts.size() < SIZE) {
            reservePort();
        }
        peerPorts.sort(Comparator.comparing(Cluster::address));
        peerPorts.forEach(this::addMember);
    }

    private Socket reservePort() throws IOException {
        Socket socket = new Socket();
        peerPorts.add(socket);
        socket.setReuseAddress(true);
        socket.bind(new InetSocketAddress(Larder.HOST, 0));
        return socket;
    }

    private Larder addMember(Socket peerPort) {
        String founders = peerPorts.stream().limit(SIZE).map(Cluster::address)
                .collect(Collectors.joining(","));
        List<String> own = new ArrayList<>(flags);
        own.addAll(List.of("--members=" + founders, "--peer-port=" + peerPort.getLocalPort()));
        Larder member = new Larder(own.toArray(String[]::new));
        members.add(member);
        return member;
    }

    private static String address(Socket socket) {
        return Larder.HOST + ":" + socket.getLocalPort();
    }
}
