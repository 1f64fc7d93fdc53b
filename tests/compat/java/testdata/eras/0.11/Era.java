import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.AdminClient;
import org.apache.kafka.clients.admin.Config;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.TopicDescription;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.acl.AccessControlEntry;
import org.apache.kafka.common.acl.AclBinding;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.resource.Resource;
import org.apache.kafka.common.resource.ResourceType;

/** The calls that differ between releases, for 0.11, which adds headers, transactions and the admin client. */
final class Era {
    static ProducerRecord<String, String> record(String topic, String key, String value, int n) {
        ProducerRecord<String, String> record = new ProducerRecord<>(topic, null, 1_700_000_000_000L + n, key, value);
        record.headers().add("n", Integer.toString(n).getBytes());
        return record;
    }

    static ConsumerRecords<String, String> poll(KafkaConsumer<String, String> consumer) {
        return consumer.poll(100);
    }

    static String describe(ConsumerRecord<String, String> r) {
        StringBuilder line = new StringBuilder(r.partition() + "|" + r.offset() + "|" + r.key() + "|" + r.value() + "|" + r.timestamp());
        r.headers().forEach(header -> line.append("|" + header.key() + "=" + new String(header.value())));
        return line.toString();
    }

    static void sendOffsets(KafkaProducer<String, String> producer, Map<TopicPartition, OffsetAndMetadata> offsets,
                            KafkaConsumer<String, String> consumer, String group) {
        producer.sendOffsetsToTransaction(offsets, group);
    }

    static TopicDescription describe(AdminClient admin, String topic) throws Exception {
        return admin.describeTopics(List.of(topic)).all().get().get(topic);
    }

    static void alter(AdminClient admin, ConfigResource resource, ConfigEntry entry) throws Exception {
        admin.alterConfigs(Map.of(resource, new Config(List.of(entry)))).all().get();
    }

    static AclBinding onTopic(String topic, AccessControlEntry entry) {
        return new AclBinding(new Resource(ResourceType.TOPIC, topic), entry);
    }
}
