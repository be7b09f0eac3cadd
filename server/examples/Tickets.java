// Several processes draw numbers from one sequence a day, and announce each on a topic.
//
// Start `larder serve`, and then this in a few terminals, with Hazelcast's client of 5.4 or older:
//
//     java -cp hazelcast-5.4.0.jar Tickets.java 127.0.0.1:5701
//
// Kill any of them, or the members, and start them again: no number comes twice.

import com.hazelcast.client.HazelcastClient;
import com.hazelcast.client.config.ClientConfig;
import com.hazelcast.core.HazelcastException;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.topic.ITopic;
import java.time.LocalDate;
import java.time.ZoneOffset;

public class Tickets {
    public static void main(String[] addresses) throws InterruptedException {
        ClientConfig config = new ClientConfig().setProperty("hazelcast.logging.type", "none");
        config.getNetworkConfig().addAddress(addresses).getAutoDetectionConfig().setEnabled(false);
        HazelcastInstance larder = HazelcastClient.newHazelcastClient(config);

        ITopic<String> announcements = larder.getTopic("tickets");
        announcements.addMessageListener(heard -> System.out.println(heard.getMessageObject()));
        long desk = ProcessHandle.current().pid();
        while (true) {
            LocalDate day = LocalDate.now(ZoneOffset.UTC);
            try {
                long number = larder.getCPSubsystem().getAtomicLong("tickets-" + day).incrementAndGet();
                announcements.publish(day + " #" + number + ", drawn at " + desk);
            } catch (HazelcastException error) {
                // A number whose outcome is unknown is left out, and is never given again.
                System.err.println("no ticket this time: " + error.getMessage());
            }
            Thread.sleep(1000);
        }
    }
}
