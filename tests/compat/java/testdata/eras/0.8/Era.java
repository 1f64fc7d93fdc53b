import org.apache.kafka.clients.producer.ProducerRecord;

/** The calls that differ between releases, for 0.8.2, which has only a producer. */
final class Era {
    static ProducerRecord<String, String> record(String topic, String key, String value, int n) {
        return new ProducerRecord<>(topic, key, value);
    }
}
