package wasmill;

import java.io.IOException;
import java.security.GeneralSecurityException;
import java.security.cert.CertificateException;
import java.security.cert.X509Certificate;
import java.util.List;
import javax.naming.InvalidNameException;
import javax.naming.ldap.LdapName;
import javax.net.ssl.KeyManagerFactory;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.TrustManager;
import javax.net.ssl.TrustManagerFactory;
import javax.net.ssl.X509TrustManager;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.security.ssl.DefaultSslEngineFactory;

/**
 * Demands a client certificate whose common name is not in DIR/revoked, and records its subject.
 * This runs once per handshake, whereas Kafka calls a principal builder for every request.
 */
public final class RevokingSslEngineFactory extends DefaultSslEngineFactory {
    @Override
    public SSLEngine createServerSslEngine(String peerHost, int peerPort) {
        try {
            KeyManagerFactory keys = KeyManagerFactory.getInstance(KeyManagerFactory.getDefaultAlgorithm());
            keys.init(keystore(), null);
            TrustManagerFactory trust = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
            trust.init(truststore());
            TrustManager revoking = new RevokingTrustManager((X509TrustManager) trust.getTrustManagers()[0]);

            SSLContext context = SSLContext.getInstance("TLS");
            context.init(keys.getKeyManagers(), new TrustManager[] {revoking}, null);
            SSLEngine engine = context.createSSLEngine(peerHost, peerPort);
            engine.setUseClientMode(false);
            engine.setNeedClientAuth(true);
            return engine;
        } catch (GeneralSecurityException error) {
            throw new KafkaException(error);
        }
    }

    private record RevokingTrustManager(X509TrustManager inner) implements X509TrustManager {
        @Override
        public void checkClientTrusted(X509Certificate[] chain, String authType) throws CertificateException {
            inner.checkClientTrusted(chain, authType);
            String subject = chain[0].getSubjectX500Principal().getName();
            try {
                if (isRevoked(subject)) {
                    throw new CertificateException(subject + " is revoked");
                }
                BrokerFiles.recordLogin(subject);
            } catch (IOException | InvalidNameException error) {
                throw new CertificateException(error);
            }
        }

        private static boolean isRevoked(String subject) throws IOException, InvalidNameException {
            List<String> revoked = BrokerFiles.lines("revoked");
            return new LdapName(subject).getRdns().stream()
                    .anyMatch(part -> part.getType().equals("CN") && revoked.contains(part.getValue()));
        }

        @Override
        public void checkServerTrusted(X509Certificate[] chain, String authType) throws CertificateException {
            inner.checkServerTrusted(chain, authType);
        }

        @Override
        public X509Certificate[] getAcceptedIssuers() {
            return inner.getAcceptedIssuers();
        }
    }
}
