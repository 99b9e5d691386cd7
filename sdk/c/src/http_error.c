// The outcome of a request that got no whole response.
#include "http_internal.h"

// In the order of `error-code`'s cases, each of which is named beside it.
static const struct {
    wm_outcome outcome;
    const char *why;
} errors[] = {
    {WM_UNAVAILABLE, "its name was not found"},              // DNS-timeout
    {WM_UNAVAILABLE, "its name was not found"},              // DNS-error
    {WM_UNAVAILABLE, "its name was not found"},              // destination-not-found
    {WM_UNAVAILABLE, "there is no route to it"},             // destination-unavailable
    {WM_RETRY, "its address is not allowed by `allow.networks`"}, // destination-IP-prohibited
    {WM_UNAVAILABLE, "there is no route to it"},             // destination-IP-unroutable
    {WM_UNAVAILABLE, "the connection was refused"},          // connection-refused
    {WM_UNAVAILABLE, "the connection was closed"},           // connection-terminated
    {WM_UNAVAILABLE, "connecting timed out"},                // connection-timeout
    {WM_RETRY, "it timed out"},                              // connection-read-timeout
    {WM_RETRY, "it timed out"},                              // connection-write-timeout
    {WM_RETRY, "there are too many connections"},            // connection-limit-reached
    {WM_UNAVAILABLE, "the TLS handshake failed"},            // TLS-protocol-error
    {WM_UNAVAILABLE, "its certificate is not trusted; a private CA goes in `http.ca_file`"}, // TLS-certificate-error
    {WM_UNAVAILABLE, "the TLS handshake failed"},            // TLS-alert-received
    {WM_RETRY, "the origin is not in `allow.http`, or HTTP is not available here"}, // HTTP-request-denied
    {WM_RETRY, "it needs a length"},                         // HTTP-request-length-required
    {WM_RETRY, "its body is over `limits.http`"},            // HTTP-request-body-size
    {WM_RETRY, "its method is not valid"},                   // HTTP-request-method-invalid
    {WM_RETRY, "its URL is not valid"},                      // HTTP-request-URI-invalid
    {WM_RETRY, "its URL is too long"},                       // HTTP-request-URI-too-long
    {WM_RETRY, "its headers are too large"},                 // HTTP-request-header-section-size
    {WM_RETRY, "its headers are too large"},                 // HTTP-request-header-size
    {WM_RETRY, "its trailers are too large"},                // HTTP-request-trailer-section-size
    {WM_RETRY, "its trailers are too large"},                // HTTP-request-trailer-size
    {WM_UNAVAILABLE, "the connection was closed"},           // HTTP-response-incomplete
    {WM_RETRY, "the response's headers are too large"},      // HTTP-response-header-section-size
    {WM_RETRY, "the response's headers are too large"},      // HTTP-response-header-size
    {WM_RETRY, "the response's body is over `limits.http`"}, // HTTP-response-body-size
    {WM_RETRY, "the response's trailers are too large"},     // HTTP-response-trailer-section-size
    {WM_RETRY, "the response's trailers are too large"},     // HTTP-response-trailer-size
    {WM_RETRY, "the response's encoding is unknown"},        // HTTP-response-transfer-coding
    {WM_RETRY, "the response's encoding is unknown"},        // HTTP-response-content-coding
    {WM_RETRY, "it timed out"},                              // HTTP-response-timeout
    {WM_RETRY, "the upgrade failed"},                        // HTTP-upgrade-failed
    {WM_RETRY, "the response is not valid HTTP"},            // HTTP-protocol-error
    {WM_RETRY, "it went round in a loop"},                   // loop-detected
    {WM_RETRY, "the engine's HTTP settings are wrong"},      // configuration-error
    {WM_RETRY, "the engine had an internal error"},          // internal-error
};

_Static_assert(sizeof errors / sizeof *errors == WM_HTTP_INTERNAL_ERROR + 1, "one for each case");

wm_result wm_http_failure(const char *origin, unsigned code) {
    if (errors[code].outcome == WM_UNAVAILABLE) {
        return wm_unavailable("%s cannot be reached: %s", origin, errors[code].why);
    }
    return wm_retry("the request to %s failed: %s", origin, errors[code].why);
}
