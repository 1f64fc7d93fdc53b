import com.alibaba.otter.canal.connector.core.producer.MQDestination;
import com.alibaba.otter.canal.connector.core.util.Callback;
import com.alibaba.otter.canal.connector.kafka.producer.CanalKafkaProducer;
import com.alibaba.otter.canal.protocol.CanalEntry.Column;
import com.alibaba.otter.canal.protocol.CanalEntry.Entry;
import com.alibaba.otter.canal.protocol.CanalEntry.EntryType;
import com.alibaba.otter.canal.protocol.CanalEntry.EventType;
import com.alibaba.otter.canal.protocol.CanalEntry.Header;
import com.alibaba.otter.canal.protocol.CanalEntry.RowChange;
import com.alibaba.otter.canal.protocol.CanalEntry.RowData;
import com.alibaba.otter.canal.protocol.Message;
import java.io.FileReader;
import java.sql.Types;
import java.util.ArrayList;
import java.util.List;
import java.util.Properties;

/**
 * SETTINGS TOPIC ROWS: stands in for Canal's reader of a binlog. Hands its Kafka producer a batch that inserts
 * the rows, one that updates them and one that deletes them, and prints whether it commits each.
 */
public class CanalChanges {
    public static void main(String[] args) throws Exception {
        Properties settings = new Properties();
        settings.load(new FileReader(args[0]));
        CanalKafkaProducer producer = new CanalKafkaProducer();
        producer.init(settings);

        MQDestination destination = new MQDestination();
        destination.setCanalDestination("example");
        destination.setTopic(args[1]);
        destination.setPartitionsNum(3);
        destination.setPartitionHash("shop.orders:id");

        for (EventType type : List.of(EventType.INSERT, EventType.UPDATE, EventType.DELETE)) {
            List<Entry> entries = new ArrayList<>();
            for (int id = 0; id < Integer.parseInt(args[2]); id++) {
                entries.add(change(type, id));
            }
            producer.send(destination, new Message(type.getNumber(), entries), new Callback() {
                public void commit() {
                    System.out.println("commit " + type);
                }

                public void rollback() {
                    System.out.println("rollback " + type);
                }
            });
        }
        producer.stop();
    }

    static Entry change(EventType type, int id) {
        List<Column> columns = List.of(
            Column.newBuilder().setName("id").setSqlType(Types.INTEGER).setIsKey(true).setValue("" + id).build(),
            Column.newBuilder().setName("item").setSqlType(Types.VARCHAR).setValue("item " + id).build());
        RowData.Builder row = RowData.newBuilder();
        if (type != EventType.INSERT) {
            row.addAllBeforeColumns(columns);
        }
        if (type != EventType.DELETE) {
            row.addAllAfterColumns(columns);
        }
        return Entry.newBuilder()
            .setHeader(Header.newBuilder().setSchemaName("shop").setTableName("orders").setEventType(type))
            .setEntryType(EntryType.ROWDATA)
            .setStoreValue(RowChange.newBuilder().setEventType(type).addRowDatas(row).build().toByteString())
            .build();
    }
}
