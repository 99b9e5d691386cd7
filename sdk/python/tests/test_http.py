import time
import unittest
from dataclasses import dataclass
from email.utils import formatdate

from wasmill import Failure, Reject, Retry, Unavailable, http
from wasmill._exchange import failure
from wasmill.http import Response
from wasmill.testing import stub_http

URL = "https://user:secret@api.test:8443/secret?key=secret"


@dataclass
class Rate:
    value: float


class Requests(unittest.TestCase):
    def test_parts_are_encoded(self) -> None:
        with stub_http(Response()) as sent:
            http.put("http://a%40b:c@API.test/é x%2F?a=1#top", params={"q": "x&y", "no": None}, json=Rate(2), timeout=3)
        self.assertEqual((sent[0].method, sent[0].url), ("PUT", "http://api.test/%C3%A9%20x%2F?a=1&q=x%26y"))
        self.assertEqual(sent[0].headers, {"authorization": "Basic YUBiOmM=", "content-type": "application/json"})
        self.assertEqual((sent[0].body, sent[0].timeout), (b'{"value":2}', 3))

    def test_given_headers_win_and_may_repeat(self) -> None:
        with stub_http(Response()) as sent:
            http.post("http://[::1]:80", json=None, headers=[("Content-Type", "a/b"), ("x", "1"), ("X", b"2")])
        self.assertEqual((sent[0].url, sent[0].body), ("http://[::1]:80/", b"null"))
        self.assertEqual(sent[0].headers, {"content-type": "a/b", "x": "1, 2"})
        self.assertEqual(sent[0].headers.get_all("X"), ["1", "2"])

    def test_what_cannot_be_written_is_refused_and_not_quoted(self) -> None:
        headers = [{"x": "secret\r\ny: 1"}, {"x": "secret\n"}, {"secret\r\n": "1"}, {"x": "\0"}, {"x": "\ud800"}]
        urls = ["/secret", "ftp://a/secret", "http://a:secret/", "http:///secret", "http://a/secret\n", "http://a b/"]
        with stub_http(Response()) as sent:
            for url, given in [*((URL, given) for given in headers), *((url, {}) for url in urls)]:
                with self.subTest(url=url, headers=given), self.assertRaises(Reject) as caught:
                    http.get(url, headers=given)
                self.assertNotIn("secret", caught.exception.reason)
        self.assertEqual(sent, [])

    def test_mistakes_in_the_call_are_faults(self) -> None:
        self.assertRaisesRegex(RuntimeError, "stub_http", http.get, URL)
        self.assertRaisesRegex(TypeError, "no option `data`", http.post, URL, data=b"")
        self.assertRaisesRegex(TypeError, "not both", http.post, URL, body=b"", json=1)
        self.assertRaisesRegex(TypeError, "json=", http.post, URL, body={})
        self.assertRaisesRegex(ValueError, "above zero", http.get, URL, timeout=0)


class Responses(unittest.TestCase):
    def test_statuses(self) -> None:
        for status in (200, 204, 299):
            self.assertEqual(Response(status).raise_for_status().status, status)
        kinds = {
            Unavailable: (401, 429, 502, 503, 504),
            Retry: (408, 500, 501, 599),
            Reject: (101, 302, 400, 403, 404, 600),
        }
        for kind, statuses in kinds.items():
            for status in statuses:
                with stub_http(Response(status)), self.assertRaises(Failure) as caught:
                    http.get(URL).raise_for_status()
                self.assertIsInstance(caught.exception, kind)
                self.assertEqual(caught.exception.reason, f"https://api.test:8443 answered {status}")

    def test_retry_after(self) -> None:
        def wait(text: str) -> int | None:
            with self.assertRaises(Unavailable) as caught:
                Response(429, headers={"Retry-After": text}).raise_for_status()
            return caught.exception.after_ms

        self.assertEqual([wait("7"), wait("0"), wait("9" * 5000)], [7000, 0, 2**32 - 1])
        soon = time.time() + 60
        for text in (formatdate(soon, usegmt=True), time.asctime(time.gmtime(soon))):
            self.assertAlmostEqual(wait(text) or 0, 60_000, delta=5000)
        self.assertEqual(wait("Sunday, 06-Nov-94 08:49:37 GMT"), 0)
        for text in ("", "-1", "1.5", "soon", "²", "Sun, 99 Nov 1994 08:49:37 GMT"):
            self.assertIsNone(wait(text), text)

    def test_bodies(self) -> None:
        self.assertEqual(Response(200, '{"value": 1, "more": 2}').json(Rate), Rate(1))
        self.assertRaises(Retry, Response(200, b"a\xff").text)
        self.assertRaises(Retry, Response(200, "<html>").json)

    def test_network_errors(self) -> None:
        for code in ("dns-error", "connection-refused", "connection-timeout", "tls-certificate-error"):
            self.assertIsInstance(failure("http://a", code), Unavailable)
        for code in ("connection-read-timeout", "http-request-denied", "http-response-body-size", "internal-error"):
            self.assertIsInstance(failure("http://a", code), Retry)
        self.assertRegex(failure("http://a", "http-request-denied").reason, "http://a .*`allow.http`")

    def test_a_prohibited_address_is_a_retry_that_names_the_setting(self) -> None:
        prohibited = failure("http://a", "destination-ip-prohibited")
        self.assertIsInstance(prohibited, Retry)
        self.assertIn("address is not allowed by `allow.networks`", prohibited.reason)
