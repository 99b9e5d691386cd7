package wasmill;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.joining;

import java.io.IOException;
import java.net.URI;
import java.net.URLDecoder;
import java.net.URLEncoder;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.time.DateTimeException;
import java.time.Instant;
import java.time.format.DateTimeFormatter;
import java.util.Base64;
import java.util.HexFormat;
import java.util.SortedMap;
import java.util.TreeMap;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;

/** A verified Amazon MSK IAM token. The token is a URL presigned with SigV4, in unpadded base64url. */
record MskToken(String accessKeyId, Instant expiry) {
    private static final String REGION = "eu-west-1";
    private static final String HOST = "kafka." + REGION + ".amazonaws.com";
    private static final String ALGORITHM = "AWS4-HMAC-SHA256";
    private static final int LIFETIME_SECONDS = 900;
    private static final DateTimeFormatter TIMESTAMP = DateTimeFormatter.ofPattern("yyyyMMdd'T'HHmmssX");

    static MskToken verify(String token) throws IOException, GeneralSecurityException {
        require(!token.contains("="), "it is padded");
        try {
            return verify(URI.create(new String(Base64.getUrlDecoder().decode(token), UTF_8)));
        } catch (IllegalArgumentException | DateTimeException malformed) {
            throw new GeneralSecurityException("it is neither listed nor a presigned URL", malformed);
        }
    }

    private static MskToken verify(URI url) throws IOException, GeneralSecurityException {
        require(url.toString().startsWith("https://" + HOST + "/?"), "it is not a URL of " + HOST);
        SortedMap<String, String> query = parseQuery(url.getRawQuery());
        String signature = query.remove("X-Amz-Signature");
        // Signers add this after signing.
        query.remove("User-Agent");
        requireParameter(query, "Action", "kafka-cluster:Connect");
        requireParameter(query, "X-Amz-Algorithm", ALGORITHM);
        requireParameter(query, "X-Amz-Expires", String.valueOf(LIFETIME_SECONDS));
        requireParameter(query, "X-Amz-SignedHeaders", "host");

        String timestamp = query.getOrDefault("X-Amz-Date", "");
        Instant expiry = TIMESTAMP.parse(timestamp, Instant::from).plusSeconds(LIFETIME_SECONDS);
        require(Instant.now().isBefore(expiry), "it expired at " + expiry);

        String scope = String.join("/", timestamp.substring(0, 8), REGION, "kafka-cluster", "aws4_request");
        String accessKeyId = query.getOrDefault("X-Amz-Credential", "").split("/", 2)[0];
        requireParameter(query, "X-Amz-Credential", accessKeyId + "/" + scope);
        require(sign(query, timestamp, scope, secretOf(accessKeyId)).equals(signature), "its signature is wrong");
        return new MskToken(accessKeyId, expiry);
    }

    private static SortedMap<String, String> parseQuery(String raw) throws GeneralSecurityException {
        SortedMap<String, String> query = new TreeMap<>();
        for (String parameter : raw.split("&")) {
            String[] pair = parameter.split("=", 2);
            require(pair.length == 2, "a parameter has no value");
            String name = URLDecoder.decode(pair[0], UTF_8);
            require(!query.containsKey(name), "it repeats " + name);
            query.put(name, URLDecoder.decode(pair[1], UTF_8));
        }
        return query;
    }

    private static String secretOf(String accessKeyId) throws IOException, GeneralSecurityException {
        for (String line : BrokerFiles.lines("aws-keys")) {
            String[] fields = line.trim().split("\\s+");
            if (fields.length == 2 && fields[0].equals(accessKeyId)) {
                return fields[1];
            }
        }
        throw new GeneralSecurityException("aws-keys does not list " + accessKeyId);
    }

    private static String sign(SortedMap<String, String> query, String timestamp, String scope, String secret)
            throws GeneralSecurityException {
        String canonicalQuery = query.entrySet().stream()
                .map(parameter -> encode(parameter.getKey()) + "=" + encode(parameter.getValue()))
                .collect(joining("&"));
        String canonicalRequest = String.join("\n", "GET", "/", canonicalQuery, "host:" + HOST, "", "host", sha256(""));
        String stringToSign = String.join("\n", ALGORITHM, timestamp, scope, sha256(canonicalRequest));
        byte[] key = ("AWS4" + secret).getBytes(UTF_8);
        for (String part : scope.split("/")) {
            key = hmac(key, part);
        }
        return HexFormat.of().formatHex(hmac(key, stringToSign));
    }

    /** SigV4 escapes as RFC 3986 does, which differs from form encoding in three characters. */
    private static String encode(String text) {
        return URLEncoder.encode(text, UTF_8).replace("+", "%20").replace("*", "%2A").replace("%7E", "~");
    }

    private static String sha256(String text) throws GeneralSecurityException {
        return HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(text.getBytes(UTF_8)));
    }

    private static byte[] hmac(byte[] key, String text) throws GeneralSecurityException {
        Mac mac = Mac.getInstance("HmacSHA256");
        mac.init(new SecretKeySpec(key, "HmacSHA256"));
        return mac.doFinal(text.getBytes(UTF_8));
    }

    private static void requireParameter(SortedMap<String, String> query, String name, String expected)
            throws GeneralSecurityException {
        require(expected.equals(query.get(name)), "its " + name + " is not " + expected);
    }

    private static void require(boolean condition, String reason) throws GeneralSecurityException {
        if (!condition) {
            throw new GeneralSecurityException(reason);
        }
    }
}
