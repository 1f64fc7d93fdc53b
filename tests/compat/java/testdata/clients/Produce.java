import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Future;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.RecordMetadata;

/** SETTINGS TOPIC COUNT CODEC...: writes COUNT records in each codec, and prints where each was acknowledged. */
public class Produce {
    public static void main(String[] args) throws Exception {
        Driver.begin();
        for (String codec : List.of(args).subList(3, args.length)) {
            KafkaProducer<String, String> producer =
                new KafkaProducer<>(Driver.settings(args[0], "compression.type", codec, "linger.ms", "20"));
            List<Future<RecordMetadata>> sent = new ArrayList<>();
            for (int i = 0; i < Integer.parseInt(args[2]); i++) {
                String key = i % 7 == 0 ? null : codec + " " + i;
                String value = i % 11 == 0 ? null : "v".repeat(i % 50);
                sent.add(producer.send(Era.record(args[1], key, value, i)));
            }
            for (Future<RecordMetadata> answer : sent) {
                System.out.println(answer.get().partition() + "|" + answer.get().offset());
            }
            producer.close();
        }
    }
}
