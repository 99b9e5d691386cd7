// Posts each value to `url` plus the message's key, and outputs the response's body.
package main

import (
	"bytes"
	"io"
	"net/http"

	"wasmill"
	"wasmill/wasmillhttp"
)

type settings struct {
	URL string `json:"url"`
}

func handle(s settings, message wasmill.Message) ([]wasmill.Output, error) {
	request, err := http.NewRequest(http.MethodPost, s.URL+string(message.Key), bytes.NewReader(message.Value))
	if err != nil {
		return nil, wasmill.Reject("the key is not a path")
	}
	request.Header.Set("X-From", "sdk")
	response, err := wasmillhttp.Do(request)
	if err != nil {
		return nil, err
	}
	if err := wasmillhttp.CheckStatus(response); err != nil {
		return nil, err
	}
	body, err := io.ReadAll(response.Body)
	return []wasmill.Output{{Value: body}}, err
}

func init() { wasmill.Register(handle) }

func main() {}
