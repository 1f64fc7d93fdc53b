import java.io.FileReader;
import java.io.IOException;
import java.io.Reader;
import java.util.Properties;
import java.util.concurrent.Callable;

/** What the programs beside this one share. Their first argument is a file of client settings. */
final class Driver {
    static Properties settings(String file, String... keysAndValues) throws IOException {
        Properties settings = new Properties();
        for (String part : new String[] {"key", "value"}) {
            settings.put(part + ".serializer", "org.apache.kafka.common.serialization.StringSerializer");
            settings.put(part + ".deserializer", "org.apache.kafka.common.serialization.StringDeserializer");
        }
        settings.put("acks", "all");
        settings.put("auto.offset.reset", "earliest");
        settings.put("enable.auto.commit", "false");
        try (Reader reader = new FileReader(file)) {
            settings.load(reader);
        }
        for (int i = 0; i < keysAndValues.length; i += 2) {
            settings.put(keysAndValues[i], keysAndValues[i + 1]);
        }
        return settings;
    }

    /** Waits without a limit: the test has one. */
    static void await(Callable<Boolean> condition) throws Exception {
        while (!condition.call()) {
            Thread.sleep(50);
        }
    }

    /** Makes any thread's failure the program's, and stops each client from warning of the others' settings. */
    static void begin() {
        for (String config : new String[] {"producer.ProducerConfig", "consumer.ConsumerConfig", "admin.AdminClientConfig"}) {
            System.setProperty("org.slf4j.simpleLogger.log.org.apache.kafka.clients." + config, "error");
        }
        Thread.setDefaultUncaughtExceptionHandler((thread, failure) -> {
            failure.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
    }
}
