package larder.hazelcast;

import static com.hazelcast.query.Predicates.equal;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import com.hazelcast.config.IndexConfig;
import com.hazelcast.config.IndexType;
import com.hazelcast.config.MapConfig;
import com.hazelcast.map.EntryProcessor;
import com.hazelcast.map.IMap;
import com.hazelcast.nio.ObjectDataInput;
import com.hazelcast.nio.ObjectDataOutput;
import com.hazelcast.nio.serialization.HazelcastSerializationException;
import com.hazelcast.nio.serialization.IdentifiedDataSerializable;
import com.hazelcast.nio.serialization.genericrecord.GenericRecord;
import com.hazelcast.nio.serialization.genericrecord.GenericRecordBuilder;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** The calls that hazelcast-spring-session 4.0 makes, on values of the same shape as its own. */
class SessionCallsTest extends OnEverySetup {
    /** Has the ids of the library's processor, which no plain member knows. */
    static final class Update
            implements EntryProcessor<String, GenericRecord, Object>, IdentifiedDataSerializable {
        private static final long serialVersionUID = 1;

        @Override
        public Object process(Map.Entry<String, GenericRecord> entry) {
            throw new AssertionError("only a member runs a processor");
        }

        @Override
        public int getFactoryId() {
            return -3000;
        }

        @Override
        public int getClassId() {
            return 1;
        }

        @Override
        public void writeData(ObjectDataOutput out) throws IOException {
            out.writeString("the changes");
        }

        @Override
        public void readData(ObjectDataInput in) throws IOException {
            in.readString();
        }
    }

    private IMap<String, GenericRecord> sessions;
    private Heard<String, GenericRecord> heard;

    private static GenericRecord session(String id, String principal, String basket) {
        GenericRecord attribute = GenericRecordBuilder.compact("AttributeValue")
                .setArrayOfInt8("objectBytes", basket.getBytes(UTF_8)).build();
        GenericRecordBuilder session = GenericRecordBuilder.compact("BackingMapSession")
                .setString("originalId", id).setString("id", id)
                .setString("principalName", principal)
                .setArrayOfString("attributeNames", new String[] {"basket"})
                .setArrayOfGenericRecord("attributeValues", new GenericRecord[] {attribute});
        for (String time : List.of("creationTime", "lastAccessedTime", "maxInactiveInterval")) {
            session.setNullableInt64(time + "_seconds", 1800L).setNullableInt32(time + "_nanos", 0);
        }
        return session.build();
    }

    @BeforeEach
    void startTwoInstancesOfAnApplication() {
        MapConfig config = new MapConfig(name);
        config.addIndexConfig(new IndexConfig(IndexType.HASH, "principalName"));
        client.getConfig().addMapConfig(config);
        other.getConfig().addMapConfig(config);
        sessions = map();
        heard = Heard.on(theirs());
    }

    @Test
    void loggingInChangesTheIdWithoutALogout() throws Exception {
        GenericRecord visitor = session("old", null, "");
        GenericRecord known = session("new", "ada", "");
        sessions.set("old", visitor, 1800, SECONDS);
        sessions.delete("old");
        heard.expect("ADDED old null " + visitor, "REMOVED old null null");
        sessions.set("new", known, 1800, SECONDS);
        assertEquals(known, theirs().get("new"));
        sessions.remove("new");
        heard.expect("ADDED new null " + known, "REMOVED new " + known + " null");
    }

    @Test
    void anUpdateFallsBackToALock() {
        sessions.set("id", session("id", "ada", ""), 60, SECONDS);
        assertThrows(HazelcastSerializationException.class,
                () -> sessions.executeOnKey("id", new Update()));
        sessions.lock("id");
        assertEquals(session("id", "ada", ""), sessions.get("id"));
        sessions.set("id", session("id", "ada", "jam"), 1800, SECONDS);
        sessions.unlock("id");
        assertEquals(session("id", "ada", "jam"), theirs().get("id"));
        assertTtl(1_800_000, sessions.getEntryView("id"));
    }

    @Test
    void sessionsAreFoundByPrincipal() {
        // Long enough for offsets of one, two and four bytes.
        List<GenericRecord> hers = Stream.of(1, 1000, 70_000)
                .map(length -> session("ada" + length, "ada", "x".repeat(length))).toList();
        hers.forEach(session -> sessions.set(session.getString("id"), session, 1800, SECONDS));
        sessions.set("bob", session("bob", "bob", ""), -1, SECONDS);
        sessions.set("visitor", session("visitor", null, ""), 1800, SECONDS);
        assertEquals(Set.copyOf(hers), Set.copyOf(theirs().values(equal("principalName", "ada"))));
        assertEquals(Set.of("bob"), theirs().keySet(equal("principalName", "bob")));
    }

    @Test
    void anAbandonedSessionIsAnnouncedWithItsValue() throws Exception {
        GenericRecord session = session("id", "ada", "jam");
        sessions.set("id", session, 1, SECONDS);
        heard.expect("ADDED id null " + session, "EXPIRED id " + session + " null");
        assertEquals(0, sessions.values(equal("principalName", "ada")).size());
    }
}
