import java.util.List;
import java.util.Properties;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;

/**
 * SETTINGS TOPIC COUNT: a member reads the topic's COUNT records, a second joins, and the first leaves.
 * As many records again are written after either change. The group has the topic's name.
 */
public class Group {
    static final int PARTITIONS = 3;
    static final AtomicInteger committed = new AtomicInteger();

    public static void main(String[] args) throws Exception {
        Driver.begin();
        String topic = args[1];
        int count = Integer.parseInt(args[2]);
        Properties settings = Driver.settings(args[0], "group.id", topic, "heartbeat.interval.ms", "200");

        Member first = new Member("first", settings, topic);
        Driver.await(() -> committed.get() >= count);

        Member second = new Member("second", settings, topic);
        Driver.await(() -> second.owned > 0 && first.owned + second.owned == PARTITIONS);
        write(settings, topic, "shared", count);
        Driver.await(() -> committed.get() >= 2 * count);

        first.leave();
        Driver.await(() -> second.owned == PARTITIONS);
        write(settings, topic, "inherited", count);
        Driver.await(() -> committed.get() >= 3 * count);
        second.leave();
    }

    static void write(Properties settings, String topic, String value, int count) {
        try (KafkaProducer<String, String> producer = new KafkaProducer<>(settings)) {
            for (int i = 0; i < count; i++) {
                producer.send(new ProducerRecord<>(topic, i % PARTITIONS, "key " + i, value));
            }
        }
    }

    /** Prints its name before each record that it gets. */
    static final class Member {
        final Thread thread;
        volatile int owned;
        volatile boolean leaving;

        Member(String name, Properties settings, String topic) {
            thread = new Thread(() -> {
                try (KafkaConsumer<String, String> consumer = new KafkaConsumer<>(settings)) {
                    consumer.subscribe(List.of(topic));
                    while (!leaving) {
                        ConsumerRecords<String, String> records = Era.poll(consumer);
                        for (ConsumerRecord<String, String> record : records) {
                            System.out.println(name + " " + Era.describe(record));
                        }
                        if (!records.isEmpty()) {
                            consumer.commitSync();
                            committed.addAndGet(records.count());
                        }
                        owned = consumer.assignment().size();
                    }
                }
            });
            thread.start();
        }

        void leave() throws InterruptedException {
            leaving = true;
            thread.join();
        }
    }
}
