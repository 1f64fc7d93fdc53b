import java.io.*;
import java.lang.reflect.Proxy;
import java.net.InetAddress;
import java.nio.charset.StandardCharsets;
import java.util.*;

import kafka.admin.AclCommand;
import kafka.security.authorizer.AclAuthorizer;
import org.apache.kafka.common.acl.*;
import org.apache.kafka.common.resource.*;
import org.apache.kafka.common.utils.SecurityUtils;
import org.apache.kafka.server.authorizer.*;

/** Puts questions to Kafka's own classes: a line of tab-separated words in, a line out. */
public class Oracle {
    static AclAuthorizer authorizer;

    public static void main(String[] args) throws Exception {
        var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        try {
            for (String line; (line = in.readLine()) != null; ) {
                out.println(answer(line.split("\t")));
            }
        } catch (Throwable failure) {
            failure.printStackTrace();
        }
        // The authorizer's threads would keep the JVM alive.
        Runtime.getRuntime().halt(0);
    }

    static Object answer(String[] w) throws Exception {
        switch (w[0]) {
        case "command":
            var printed = new ByteArrayOutputStream();
            scala.Console.withOut(printed, () -> {
                AclCommand.main(Arrays.copyOfRange(w, 1, w.length));
                return null;
            });
            return printed.toString().replace("\n", "|");
        case "open":
            if (authorizer != null) {
                authorizer.close();
            }
            authorizer = new AclAuthorizer();
            authorizer.configure(Map.of("zookeeper.connect", w[1], "super.users", w[2], "allow.everyone.if.no.acl.found", w[3]));
            return "ok";
        case "create":
            var binding = new AclBinding(new ResourcePattern(ResourceType.valueOf(w[1]), w[3], PatternType.valueOf(w[2])),
                new AccessControlEntry(w[4], w[5], AclOperation.valueOf(w[6]), AclPermissionType.valueOf(w[7])));
            return authorizer.createAcls(null, List.of(binding)).get(0).toCompletableFuture().get().exception().map(Object::toString).orElse("ok");
        case "count":
            var filter = new AclBindingFilter(new ResourcePatternFilter(ResourceType.valueOf(w[1]), nullable(w[3]), PatternType.valueOf(w[2])),
                new AccessControlEntryFilter(nullable(w[4]), nullable(w[5]), AclOperation.valueOf(w[6]), AclPermissionType.valueOf(w[7])));
            int count = 0;
            for (var match : authorizer.acls(filter)) {
                count++;
            }
            return count;
        case "allows":
            var action = new Action(AclOperation.valueOf(w[3]), new ResourcePattern(ResourceType.valueOf(w[4]), w[5], PatternType.LITERAL), 1, false, false);
            return authorizer.authorize(client(w[1], w[2]), List.of(action)).get(0) == AuthorizationResult.ALLOWED;
        case "allowsAny":
            return authorizer.authorizeByResourceType(client(w[1], w[2]), AclOperation.valueOf(w[3]), ResourceType.valueOf(w[4])) == AuthorizationResult.ALLOWED;
        default:
            throw new IllegalArgumentException(w[0]);
        }
    }

    static String nullable(String word) {
        return word.equals("-") ? null : word;
    }

    static AuthorizableRequestContext client(String principal, String host) throws Exception {
        var answers = Map.of("principal", SecurityUtils.parseKafkaPrincipal(principal), "clientAddress", InetAddress.getByName(host), "requestType", 0);
        return (AuthorizableRequestContext) Proxy.newProxyInstance(Oracle.class.getClassLoader(), new Class<?>[] {AuthorizableRequestContext.class},
            (proxy, method, arguments) -> answers.get(method.getName()));
    }
}
