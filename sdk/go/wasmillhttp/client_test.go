//go:build !wasip1

package wasmillhttp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"wasmill"
	"wasmill/wasmilltest"
)

const secretURL = "https://user:secret@api.test/secret?secret"

func stub(t *testing.T, handler http.HandlerFunc) { wasmilltest.StubHTTP(t, handler) }

func expectFailure(t *testing.T, err error, want wasmill.Kind) {
	t.Helper()
	if _, ok := errors.AsType[*wasmill.Failure](err); !ok || wasmill.KindOf(err) != want || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v, want a %v with no secret", err, want)
	}
}

func TestARequestArrivesWholeAndItsAnswerIsRead(t *testing.T) {
	stub(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		user, password, _ := r.BasicAuth()
		seen := []string{r.Method, r.URL.String(), user, password, r.Header.Get("Content-Type"), r.Header.Get("Content-Length"), string(body)}
		fmt.Fprintf(w, "\uFEFF%q", strings.Join(seen, " "))
	})
	response, err := PostJSON(t.Context(), "https://me:pw@api.test/a b?c=d#e", []int{1})
	if err != nil {
		t.Fatal(err)
	}
	var got string
	if err := ReadJSON(response, &got); got != "POST https://api.test/a%20b?c=d me pw application/json 3 [1]" {
		t.Errorf("got %q, %v", got, err)
	}
	if response.Request.Header.Get("Authorization") != "" {
		t.Error("the caller's request was changed")
	}
}

func TestAStatusDecidesTheOutcome(t *testing.T) {
	for want, statuses := range map[wasmill.Kind][]int{
		wasmill.KindUnavailable: {401, 429, 502, 503, 504},
		wasmill.KindRetry:       {408, 500, 501, 599},
		wasmill.KindReject:      {302, 400, 403, 404, 600},
	} {
		for _, status := range statuses {
			stub(t, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Retry-After", "2")
				http.Error(w, "secret", status)
			})
			response, _ := Get(t.Context(), secretURL)
			err := CheckStatus(response)
			expectFailure(t, err, want)
			if wait, _ := err.(*wasmill.Failure).Wait(); (wait == 2*time.Second) == (want == wasmill.KindReject) {
				t.Errorf("%d waits %v", status, wait)
			}
			expectFailure(t, ReadJSON(response, new(any)), wasmill.KindRetry)
		}
	}
	if err := CheckStatus(&http.Response{StatusCode: 204}); err != nil {
		t.Error(err)
	}
}

func TestRetryAfterTakesSecondsOrADate(t *testing.T) {
	const malformed = -1
	for text, want := range map[string]time.Duration{
		" 120 ":                         2 * time.Minute,
		"99999999999999999999999":       math.MaxInt64 / time.Second * time.Second,
		"Sun, 06 Nov 1994 08:49:37 GMT": 0,
		"Fri, 31 Dec 9999 23:59:59 GMT": math.MaxInt64,
		"-1":                            malformed,
		"soon":                          malformed,
		"":                              malformed,
	} {
		got, ok := RetryAfter(&http.Response{Header: http.Header{"Retry-After": {text}}})
		if ok != (want != malformed) || got != max(want, 0) {
			t.Errorf("%q gave %v, %v", text, got, ok)
		}
	}
}

func TestARequestThatCannotBeWrittenIsRejectedUnsent(t *testing.T) {
	stub(t, func(http.ResponseWriter, *http.Request) { t.Error("it was sent") })
	for _, url := range []string{"secret", "ftp://a/secret", "http:///secret", "http://a/secret\n", "http://a/?secret b", "http://a/?secret\xff"} {
		_, err := Get(t.Context(), url)
		expectFailure(t, err, wasmill.KindReject)
	}
	for _, damage := range []func(*http.Request){
		func(r *http.Request) { r.Header.Set("A", "secret\r\nAdmin: yes") },
		func(r *http.Request) { r.Header.Set("secret\xff", "1") },
		func(r *http.Request) { r.Header.Set("A", strings.Repeat("secret", 6000)) },
		func(r *http.Request) { r.Method = "GET /secret" },
		func(r *http.Request) { r.Host = "other.test" },
	} {
		request, _ := http.NewRequest("GET", secretURL, nil)
		damage(request)
		_, err := Do(request)
		expectFailure(t, err, wasmill.KindReject)
	}
}

func TestABrokenConnectionIsUnavailableAlsoThroughAClient(t *testing.T) {
	stub(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	_, err := Get(t.Context(), secretURL)
	expectFailure(t, err, wasmill.KindUnavailable)
	_, err = (&http.Client{Transport: Transport{}}).Get("https://api.test")
	expectFailure(t, err, wasmill.KindUnavailable)
}

func TestAnEndedContextMeansRetry(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	calls := 0
	stub(t, func(http.ResponseWriter, *http.Request) {
		calls++
		cancel()
	})
	for range 2 {
		_, err := Get(ctx, secretURL)
		expectFailure(t, err, wasmill.KindRetry)
		if !errors.Is(err, context.Canceled) || calls != 1 {
			t.Errorf("got %v after %d calls", err, calls)
		}
	}
}

func TestErrorCodesAreInTheOrderOfTheirDefinition(t *testing.T) {
	wit, err := os.ReadFile("../../wit/wasi/http.wit")
	if err != nil {
		t.Fatal(err)
	}
	_, variant, _ := strings.Cut(string(wit), "variant error-code {")
	variant, _, _ = strings.Cut(variant, "}")
	cases := regexp.MustCompile(`(?m)^\s+([\w-]+)`).FindAllStringSubmatch(variant, -1)
	if len(cases) != len(errorCodes) {
		t.Fatalf("there are %d cases", len(cases))
	}
	down := strings.Fields(`DNS-timeout DNS-error destination-not-found destination-unavailable destination-IP-unroutable
		connection-refused connection-terminated connection-timeout HTTP-response-incomplete
		TLS-protocol-error TLS-certificate-error TLS-alert-received`)
	for code, match := range cases {
		want := wasmill.KindRetry
		if slices.Contains(down, match[1]) {
			want = wasmill.KindUnavailable
		}
		err := failureOf("https://api.test", errorCode(code))
		if wasmill.KindOf(err) != want || strings.Contains(err.Error(), "allow.http") != (match[1] == "HTTP-request-denied") {
			t.Errorf("%s gave %v: %v", match[1], wasmill.KindOf(err), err)
		}
		if strings.Contains(err.Error(), "not allowed by `allow.networks`") != (match[1] == "destination-IP-prohibited") {
			t.Errorf("%s gave %v", match[1], err)
		}
	}
}
