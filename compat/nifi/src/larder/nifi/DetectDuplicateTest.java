package larder.nifi;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.Collections;
import java.util.List;
import java.util.Map;
import larder.harness.Race;
import org.apache.nifi.processors.standard.DetectDuplicate;
import org.apache.nifi.util.TestRunner;
import org.junit.jupiter.api.Test;

class DetectDuplicateTest extends Flow {
    @Test
    void aRepeatIsADuplicateOfTheFirst() throws Exception {
        TestRunner detect = detector();
        assertTrue(isNew(detect, "a", "first"));
        assertTrue(isNew(detect, "b", "second"));
        assertFalse(isNew(detect, "a", "third"));
        routedTo(detect, "duplicate")
                .assertAttributeEquals("original.flowfile.description", "first");
    }

    @Test
    void anEntryAgesOffAndIsReplaced() throws Exception {
        // Two limits on one cache, so that no outcome depends on the test being quick.
        TestRunner patient = detector();
        patient.setProperty(DetectDuplicate.AGE_OFF_DURATION, "1 hour");
        TestRunner hasty = detector();
        hasty.setProperty(DetectDuplicate.AGE_OFF_DURATION, "50 millis");

        assertTrue(isNew(patient, "a", "first"));
        Thread.sleep(100);
        assertFalse(isNew(patient, "a", "second"));
        assertTrue(isNew(hasty, "a", "third"));
        assertFalse(isNew(patient, "a", "fourth"));
        routedTo(patient, "duplicate")
                .assertAttributeEquals("original.flowfile.description", "third");
    }

    @Test
    void aDetectorThatDoesNotCacheOnlyReads() throws Exception {
        TestRunner reader = detector();
        reader.setProperty(DetectDuplicate.CACHE_IDENTIFIER, "false");
        assertTrue(isNew(reader, "a", "first"));
        assertTrue(isNew(detector(), "a", "second"));
        assertFalse(isNew(reader, "a", "third"));
    }

    @Test
    void aDuplicateIsStillCaughtAfterACrash() throws Exception {
        TestRunner detect = detector();
        assertTrue(isNew(detect, "a", "first"));
        larder.kill();
        larder.start();
        assertFalse(isNew(detect, "a", "second"));
    }

    @Test
    void ofRacingCopiesExactlyOnePasses() throws Exception {
        List<TestRunner> nodes = List.of(detector(), detector(), detector(), detector());
        List<List<Boolean>> rounds = Race.run(nodes.size(), 100,
                (node, round) -> isNew(nodes.get(node), "hash " + round, "node " + node));
        rounds.forEach(passed -> assertEquals(1, Collections.frequency(passed, true)));
    }

    private TestRunner detector() throws Exception {
        TestRunner detect = processor(DetectDuplicate.class);
        detect.setProperty(DetectDuplicate.DISTRIBUTED_CACHE_SERVICE, CACHE);
        detect.setProperty(DetectDuplicate.FLOWFILE_DESCRIPTION, "${description}");
        return detect;
    }

    private static boolean isNew(TestRunner detect, String hash, String description) {
        send(detect, "", Map.of("hash.value", hash, "description", description));
        detect.assertTransferCount("failure", 0);
        return !detect.getFlowFilesForRelationship("non-duplicate").isEmpty();
    }
}
