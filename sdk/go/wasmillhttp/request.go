package wasmillhttp

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"wasmill"
)

// The engine ends an instance that sets more headers than this, and counts what it takes to hold each.
const (
	maxHeaderBytes = 32 << 10
	headerOverhead = 72
)

// errURL leaves out the cause, which would quote the URL.
var errURL = wasmill.Reject("the request's URL is not a valid http:// or https:// URL")

// outgoing is a request that has been checked, with all its headers and its whole body.
type outgoing struct {
	method, scheme, authority string
	// path includes the query.
	path   string
	header http.Header
	body   []byte
}

func (o *outgoing) origin() string { return o.scheme + "://" + o.authority }

// prepare leaves the request as it is, but for reading its body.
func prepare(request *http.Request) (*outgoing, error) {
	if !isSendable(request.URL) {
		return nil, errURL
	}
	o := &outgoing{
		method:    cmp.Or(request.Method, http.MethodGet),
		scheme:    request.URL.Scheme,
		authority: request.URL.Host,
		path:      request.URL.RequestURI(),
		header:    make(http.Header, len(request.Header)+1),
	}
	if !isToken(o.method) {
		return nil, wasmill.Reject("the method of a request to %s is not valid", o.origin())
	}
	if request.Host != "" && request.Host != o.authority {
		return nil, wasmill.Reject("a request to %s cannot name another host", o.origin())
	}
	if err := o.addHeaders(request.Header); err != nil {
		return nil, err
	}
	if user := request.URL.User; user != nil && o.header.Get("Authorization") == "" {
		password, _ := user.Password()
		o.header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if request.Body != nil {
		var body bytes.Buffer
		if _, err := io.Copy(&body, request.Body); err != nil {
			return nil, wasmill.Retry("the body of a request to %s cannot be read: %w", o.origin(), err)
		}
		o.body = body.Bytes()
	}
	o.header.Del("Content-Length")
	if len(o.body) > 0 || o.method == http.MethodPost || o.method == http.MethodPut || o.method == http.MethodPatch {
		o.header.Set("Content-Length", strconv.Itoa(len(o.body)))
	}
	if sizeOf(o.header) > maxHeaderBytes {
		return nil, wasmill.Reject("the headers for %s are over %d KiB", o.origin(), maxHeaderBytes>>10)
	}
	return o, nil
}

// sizeOf counts as the engine does, or a little more.
func sizeOf(header http.Header) (size int) {
	for name, values := range header {
		for _, value := range values {
			size += len(name) + len(value) + headerOverhead
		}
	}
	return size
}

func (o *outgoing) addHeaders(header http.Header) error {
	for name, values := range header {
		if !isToken(name) {
			return wasmill.Reject("a header for %s has a name that is not valid", o.origin())
		}
		for _, value := range values {
			if strings.ContainsFunc(value, func(c rune) bool { return isControl(c) && c != '\t' }) {
				return wasmill.Reject("the header %s for %s holds a line break or another control character", name, o.origin())
			}
			o.header.Add(name, value)
		}
	}
	return nil
}

func isSendable(target *url.URL) bool {
	if target == nil || target.Scheme != "http" && target.Scheme != "https" || target.Host == "" || target.Opaque != "" {
		return false
	}
	// The path is escaped as it is written, but these two are sent as they are.
	raw := target.Host + target.RawQuery
	return utf8.ValidString(raw) && !strings.ContainsFunc(raw, func(c rune) bool { return isControl(c) || c == ' ' || c == '#' })
}

func isControl(c rune) bool { return c < ' ' || c == 0x7f }

func isToken(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(c rune) bool {
		return c <= ' ' || c >= 0x7f || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, c)
	})
}
