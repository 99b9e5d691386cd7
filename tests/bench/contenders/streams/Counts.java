import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.processor.api.FixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyProcessorContext;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** Counts each key's messages in RocksDB, as the workloads handler does in a store. */
final class Counts implements FixedKeyProcessor<byte[], byte[], byte[]> {
    private static final String STORE = "counts";

    private FixedKeyProcessorContext<byte[], byte[]> context;
    private KeyValueStore<byte[], byte[]> counts;

    static void build(StreamsBuilder builder, KStream<byte[], byte[]> messages, String output) {
        builder.addStateStore(
                Stores.keyValueStoreBuilder(Stores.persistentKeyValueStore(STORE), Serdes.ByteArray(), Serdes.ByteArray()));
        messages.processValues(Counts::new, STORE).to(output, Produced.with(Serdes.ByteArray(), Serdes.ByteArray()));
    }

    @Override
    public void init(FixedKeyProcessorContext<byte[], byte[]> context) {
        this.context = context;
        counts = context.getStateStore(STORE);
    }

    @Override
    public void process(FixedKeyRecord<byte[], byte[]> message) {
        byte[] value = message.value();
        int afterId = 1;
        while (value[afterId - 1] != ' ') {
            afterId++;
        }
        byte[] stored = counts.get(message.key());
        long count = (stored == null ? 0 : ByteBuffer.wrap(stored).getLong()) + 1;
        int ballast = value.length - afterId;
        counts.put(message.key(), ByteBuffer.allocate(Long.BYTES + ballast).putLong(count).put(value, afterId, ballast).array());
        String output = new String(value, 0, afterId, StandardCharsets.UTF_8) + count;
        context.forward(message.withValue(output.getBytes(StandardCharsets.UTF_8)));
    }
}
