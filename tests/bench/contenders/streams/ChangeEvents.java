import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.security.GeneralSecurityException;
import java.util.HexFormat;
import java.util.Set;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.BinaryEncoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Produced;

/**
 * The job of examples/cdc with GenericRecord. It reads and writes the registry's framing with one known
 * schema, and so does less than Confluent's serde, which looks the schema up for each record.
 */
final class ChangeEvents {
    private static final byte[] FRAMING = {0, 0, 0, 0, 1};
    private static final Set<String> COUNTRIES = Set.of("DE", "FR", "NL");
    private static final ThreadLocal<Mac> MAC = ThreadLocal.withInitial(ChangeEvents::newMac);

    private final GenericDatumReader<GenericRecord> reader;
    private final GenericDatumWriter<GenericRecord> writer;

    private ChangeEvents(Schema schema) {
        reader = new GenericDatumReader<>(schema);
        writer = new GenericDatumWriter<>(schema);
    }

    static void build(KStream<byte[], byte[]> events, String output) {
        try {
            ChangeEvents job = new ChangeEvents(new Schema.Parser().parse(new File("envelope.avsc")));
            events.mapValues(job::decode)
                    .filter((key, event) -> isWanted(event.get("after")) || isWanted(event.get("before")))
                    .mapValues(event -> job.encode(redact(event)))
                    .to(output, Produced.with(Serdes.ByteArray(), Serdes.ByteArray()));
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    private static Mac newMac() {
        try {
            Mac mac = Mac.getInstance("HmacSHA256");
            mac.init(new SecretKeySpec("benchmark".getBytes(StandardCharsets.UTF_8), "HmacSHA256"));
            return mac;
        } catch (GeneralSecurityException error) {
            throw new IllegalStateException(error);
        }
    }

    private static boolean isWanted(Object row) {
        return row instanceof GenericRecord record && COUNTRIES.contains(record.get("country").toString());
    }

    private static GenericRecord redact(GenericRecord event) {
        for (String name : new String[] {"before", "after"}) {
            if (event.get(name) instanceof GenericRecord row) {
                byte[] email = row.get("email").toString().getBytes(StandardCharsets.UTF_8);
                row.put("email", HexFormat.of().formatHex(MAC.get().doFinal(email)));
                if (row.get("phone") != null) {
                    row.put("phone", "***");
                }
            }
        }
        return event;
    }

    private GenericRecord decode(byte[] value) {
        try {
            int length = value.length - FRAMING.length;
            return reader.read(null, DecoderFactory.get().binaryDecoder(value, FRAMING.length, length, null));
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    private byte[] encode(GenericRecord event) {
        try {
            ByteArrayOutputStream bytes = new ByteArrayOutputStream();
            bytes.write(FRAMING);
            BinaryEncoder encoder = EncoderFactory.get().directBinaryEncoder(bytes, null);
            writer.write(event, encoder);
            return bytes.toByteArray();
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
