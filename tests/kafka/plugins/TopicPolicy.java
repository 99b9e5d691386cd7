package wasmill;

import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Restricts the configs of topics named strict* and basic*. A refusal does not say which config is at fault. */
public final class TopicPolicy implements CreateTopicPolicy {
    private static final Set<String> STRICT_KEYS = Set.of(
            "cleanup.policy", "retention.ms", "retention.bytes", "message.timestamp.type", "max.message.bytes");
    private static final long STRICT_MAX_MESSAGE_BYTES = 2_097_152;

    @Override
    public void validate(RequestMetadata request) {
        if (!allows(request.topic(), request.configs())) {
            throw new PolicyViolationException("The request does not satisfy the policy of this service.");
        }
    }

    private static boolean allows(String topic, Map<String, String> configs) {
        if (topic.startsWith("strict")) {
            String maxBytes = configs.get("max.message.bytes");
            return STRICT_KEYS.containsAll(configs.keySet())
                    && (maxBytes == null || Long.parseLong(maxBytes.trim()) <= STRICT_MAX_MESSAGE_BYTES);
        }
        if (topic.startsWith("basic")) {
            String cleanup = configs.get("cleanup.policy");
            return cleanup == null || !cleanup.contains("compact");
        }
        return true;
    }

    @Override
    public void configure(Map<String, ?> configs) {}

    @Override
    public void close() {}
}
