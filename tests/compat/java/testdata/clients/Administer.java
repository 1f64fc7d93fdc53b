import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.AdminClient;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.DescribeClusterResult;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.common.Node;
import org.apache.kafka.common.TopicPartitionInfo;
import org.apache.kafka.common.acl.AccessControlEntry;
import org.apache.kafka.common.acl.AclBinding;
import org.apache.kafka.common.acl.AclBindingFilter;
import org.apache.kafka.common.acl.AclOperation;
import org.apache.kafka.common.acl.AclPermissionType;
import org.apache.kafka.common.config.ConfigResource;

/** SETTINGS NEW OLD: creates and alters one topic, gives and takes an ACL, deletes the other, and prints what it is told. */
public class Administer {
    public static void main(String[] args) throws Exception {
        Driver.begin();
        String topic = args[1];
        try (AdminClient admin = AdminClient.create(Driver.settings(args[0]))) {
            DescribeClusterResult cluster = admin.describeCluster();
            System.out.println("cluster " + cluster.clusterId().get() + " controller " + cluster.controller().get().id());
            System.out.println("brokers " + cluster.nodes().get().stream().map(Node::id).sorted().toList());

            NewTopic wanted = new NewTopic(topic, Map.of(0, List.of(2, 0), 1, List.of(1, 2))).configs(Map.of("retention.ms", "1000000"));
            admin.createTopics(List.of(wanted)).all().get();
            for (NewTopic refused : List.of(wanted, new NewTopic("too-wide", 1, (short) 4))) {
                try {
                    admin.createTopics(List.of(refused)).all().get();
                } catch (ExecutionException refusal) {
                    System.out.println(refusal.getCause().getClass().getSimpleName());
                }
            }
            Driver.await(() -> admin.listTopics().names().get().contains(topic));
            for (TopicPartitionInfo p : Era.describe(admin, topic).partitions()) {
                System.out.println("partition " + p.partition() + " leader " + p.leader().id()
                    + " replicas " + p.replicas().stream().map(Node::id).toList());
            }

            ConfigResource resource = new ConfigResource(ConfigResource.Type.TOPIC, topic);
            System.out.println(setting(admin, resource, "retention.ms"));
            System.out.println(setting(admin, resource, "cleanup.policy"));
            Era.alter(admin, resource, new ConfigEntry("retention.ms", "2000000"));
            Driver.await(() -> setting(admin, resource, "retention.ms").contains("2000000"));
            System.out.println(setting(admin, new ConfigResource(ConfigResource.Type.BROKER, "1"), "delete.topic.enable"));

            AclBinding acl = Era.onTopic("guarded", new AccessControlEntry("User:bob", "*", AclOperation.READ, AclPermissionType.ALLOW));
            admin.createAcls(List.of(acl)).all().get();
            Driver.await(() -> Set.copyOf(admin.describeAcls(AclBindingFilter.ANY).values().get()).equals(Set.of(acl)));
            for (AclBinding deleted : admin.deleteAcls(List.of(acl.toFilter())).all().get()) {
                System.out.println("deleted " + deleted.entry().principal() + " " + deleted.entry().operation());
            }

            admin.deleteTopics(List.of(args[2])).all().get();
        }
    }

    static String setting(AdminClient admin, ConfigResource resource, String key) throws Exception {
        ConfigEntry entry = admin.describeConfigs(List.of(resource)).all().get().get(resource).get(key);
        return key + "=" + entry.value() + (entry.isDefault() ? " by default" : "");
    }
}
