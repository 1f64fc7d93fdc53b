import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;

/**
 * SETTINGS FROM TO COUNT: copies COUNT records in transactions that carry the offsets of the group FROM.
 * Every batch is first written as "aborted", and aborted. Before all that, a producer that has written
 * "fenced" is replaced. Prints why that one could not commit, and then what read_committed finds in TO.
 */
public class Transact {
    public static void main(String[] args) throws Exception {
        Driver.begin();
        String from = args[1], to = args[2];
        int count = Integer.parseInt(args[3]);
        Properties settings = Driver.settings(args[0],
            "transactional.id", to, "group.id", from, "isolation.level", "read_committed", "max.poll.records", "50");

        try (KafkaProducer<String, String> zombie = new KafkaProducer<>(settings);
             KafkaProducer<String, String> producer = new KafkaProducer<>(settings);
             KafkaConsumer<String, String> consumer = new KafkaConsumer<>(settings)) {
            zombie.initTransactions();
            zombie.beginTransaction();
            zombie.send(new ProducerRecord<>(to, "fenced")).get();
            producer.initTransactions();
            try {
                zombie.commitTransaction();
            } catch (KafkaException refusal) {
                System.out.println(refusal.getClass().getSimpleName());
            }

            consumer.subscribe(List.of(from));
            for (int copied = 0; copied < count; ) {
                ConsumerRecords<String, String> records = Era.poll(consumer);
                if (!records.isEmpty()) {
                    copy(records, consumer, producer, from, to, false);
                    copy(records, consumer, producer, from, to, true);
                    copied += records.count();
                }
            }
        }

        settings.put("group.id", to);
        try (KafkaConsumer<String, String> consumer = new KafkaConsumer<>(settings)) {
            consumer.subscribe(List.of(to));
            for (int read = 0; read < count; ) {
                for (ConsumerRecord<String, String> record : Era.poll(consumer)) {
                    System.out.println(Era.describe(record));
                    read++;
                }
            }
        }
    }

    static void copy(ConsumerRecords<String, String> records, KafkaConsumer<String, String> consumer,
                     KafkaProducer<String, String> producer, String from, String to, boolean commit) {
        Map<TopicPartition, OffsetAndMetadata> offsets = new HashMap<>();
        producer.beginTransaction();
        for (ConsumerRecord<String, String> record : records) {
            producer.send(new ProducerRecord<>(to, record.partition(), record.key(), commit ? record.value() : "aborted"));
            offsets.put(new TopicPartition(from, record.partition()), new OffsetAndMetadata(record.offset() + 1));
        }
        Era.sendOffsets(producer, offsets, consumer, from);
        producer.flush();
        if (commit) {
            producer.commitTransaction();
        } else {
            producer.abortTransaction();
        }
    }
}
