package wasmill;

import static java.nio.file.StandardOpenOption.APPEND;
import static java.nio.file.StandardOpenOption.CREATE;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/** The files through which a test steers and watches logins. They lie in DIR, where Kafka runs. */
final class BrokerFiles {
    private BrokerFiles() {}

    static List<String> lines(String name) throws IOException {
        return Files.readAllLines(Path.of(name));
    }

    static synchronized void recordLogin(String identity) throws IOException {
        Files.writeString(Path.of("logins"), identity + "\n", CREATE, APPEND);
    }
}
