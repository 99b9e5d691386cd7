package wasmill;

import java.io.IOException;
import java.security.GeneralSecurityException;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.Set;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;
import org.slf4j.LoggerFactory;

/** Accepts a line of DIR/tokens, or an Amazon MSK IAM token signed with a key in DIR/aws-keys. */
public final class TokenValidator implements AuthenticateCallbackHandler {
    private static final Duration LISTED_TOKEN_LIFETIME = Duration.ofHours(1);

    @Override
    public void handle(Callback[] callbacks) throws IOException, UnsupportedCallbackException {
        for (Callback callback : callbacks) {
            if (!(callback instanceof OAuthBearerValidatorCallback validation)) {
                throw new UnsupportedCallbackException(callback);
            }
            try {
                validation.token(accept(validation.tokenValue()));
            } catch (GeneralSecurityException refusal) {
                LoggerFactory.getLogger(TokenValidator.class).info("Refused a token: {}", refusal.getMessage());
                validation.error("invalid_token", null, null);
            }
        }
    }

    private static OAuthBearerToken accept(String value) throws IOException, GeneralSecurityException {
        if (BrokerFiles.lines("tokens").contains(value)) {
            BrokerFiles.recordLogin(value);
            return new Accepted(value, Instant.now().plus(LISTED_TOKEN_LIFETIME).toEpochMilli());
        }
        MskToken token = MskToken.verify(value);
        BrokerFiles.recordLogin(token.accessKeyId());
        return new Accepted(value, token.expiry().toEpochMilli());
    }

    @Override
    public void configure(Map<String, ?> configs, String mechanism, List<AppConfigurationEntry> jaasEntries) {}

    @Override
    public void close() {}

    private record Accepted(String value, long lifetimeMs) implements OAuthBearerToken {
        @Override
        public String principalName() {
            return "wasmill";
        }

        @Override
        public Set<String> scope() {
            return Set.of();
        }

        @Override
        public Long startTimeMs() {
            return null;
        }
    }
}
