import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.ObjectWriter;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.CloseOptions;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Produced;

/** The benchmark's jobs on Kafka Streams. Arguments: job, brokers, group, input, output. */
public final class Jobs {
    record Item(String sku, long quantity, long cents) {}

    record Order(long id, String email, String note, List<Item> items, long total) {}

    /** Jackson skips the other fields, which is faster than reading a tree. */
    @JsonIgnoreProperties(ignoreUnknown = true)
    record Payment(boolean paid) {}

    private static final ObjectMapper MAPPER = new ObjectMapper();
    private static final ObjectReader READER = MAPPER.readerFor(Order.class);
    private static final ObjectReader PAYMENT = MAPPER.readerFor(Payment.class);
    private static final ObjectWriter WRITER = MAPPER.writerFor(Order.class);

    private Jobs() {}

    private static byte[] transform(byte[] value) {
        try {
            Order order = READER.readValue(value);
            long total = 0;
            for (Item item : order.items()) {
                total += item.quantity() * item.cents();
            }
            return WRITER.writeValueAsBytes(new Order(order.id(), "***", order.note(), order.items(), total));
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    private static boolean isPaid(byte[] value) {
        try {
            return PAYMENT.<Payment>readValue(value).paid();
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    /** By a tree, since a redaction keeps the fields that it does not know. */
    private static byte[] redact(byte[] value) {
        try {
            ObjectNode order = (ObjectNode) MAPPER.readTree(value);
            order.put("email", "***");
            for (JsonNode item : order.path("items")) {
                ((ObjectNode) item).remove("cents");
            }
            return MAPPER.writeValueAsBytes(order);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    public static void main(String[] arguments) {
        Properties properties = new Properties();
        properties.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, arguments[1]);
        properties.put(StreamsConfig.APPLICATION_ID_CONFIG, arguments[2]);
        boolean isExactlyOnce = Boolean.getBoolean("exactlyOnce");
        properties.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, isExactlyOnce ? StreamsConfig.EXACTLY_ONCE_V2 : StreamsConfig.AT_LEAST_ONCE);
        properties.put(StreamsConfig.COMMIT_INTERVAL_MS_CONFIG, isExactlyOnce ? 100 : 5000);
        properties.put(StreamsConfig.NUM_STREAM_THREADS_CONFIG, Runtime.getRuntime().availableProcessors());
        properties.put(StreamsConfig.STATE_DIR_CONFIG, "streams");
        // Larger batches and fetches are the usual advice for throughput. Streams already lingers for 100 ms.
        properties.put(StreamsConfig.producerPrefix("batch.size"), 200_000);
        // Under exactly-once its latency is a target too, which a wait for larger fetches would spoil.
        properties.put(StreamsConfig.consumerPrefix("fetch.min.bytes"), isExactlyOnce ? 1 : 100_000);

        StreamsBuilder builder = new StreamsBuilder();
        KStream<byte[], byte[]> orders = builder.stream(arguments[3], Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()));
        Produced<byte[], byte[]> bytes = Produced.with(Serdes.ByteArray(), Serdes.ByteArray());
        String output = arguments[4];
        String unpaid = output + "-unpaid";
        switch (arguments[0]) {
            case "transform" -> orders.mapValues(Jobs::transform).to(output, bytes);
            case "filter" -> orders.filter((key, value) -> isPaid(value)).to(output, bytes);
            case "route" -> orders.to((key, value, context) -> isPaid(value) ? output : unpaid, bytes);
            case "redact" -> orders.mapValues(Jobs::redact).to(output, bytes);
            case "cdc" -> ChangeEvents.build(orders, output);
            case "count" -> Counts.build(builder, orders, output);
            default -> throw new IllegalArgumentException("no such job: " + arguments[0]);
        }
        KafkaStreams streams = new KafkaStreams(builder.build(), properties);
        // Otherwise its next start would wait for this one's session to end.
        CloseOptions leaving = CloseOptions.groupMembershipOperation(CloseOptions.GroupMembershipOperation.LEAVE_GROUP);
        Runtime.getRuntime().addShutdownHook(new Thread(() -> streams.close(leaving)));
        streams.start();
    }
}
