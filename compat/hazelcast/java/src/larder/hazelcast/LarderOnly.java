package larder.hazelcast;

import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import org.junit.jupiter.api.Tag;

/** Marks a test of something that a real Hazelcast member does not do. */
@Retention(RetentionPolicy.RUNTIME)
@Tag("larder-only")
@interface LarderOnly {
}
