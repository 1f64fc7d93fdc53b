import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.ProducerRecord;

/** The calls that differ between releases, for 0.9, which adds the consumer. */
final class Era {
    static ProducerRecord<String, String> record(String topic, String key, String value, int n) {
        return new ProducerRecord<>(topic, key, value);
    }

    static ConsumerRecords<String, String> poll(KafkaConsumer<String, String> consumer) {
        return consumer.poll(100);
    }

    static String describe(ConsumerRecord<String, String> r) {
        return r.partition() + "|" + r.offset() + "|" + r.key() + "|" + r.value();
    }
}
