// Command registry serves franz-go's in-memory schema registry on a free loopback port, and prints its URL.
package main

import (
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"

	"github.com/twmb/franz-go/pkg/sr/srfake"
)

func main() {
	authorization := flag.String("authorization", "", "the Authorization header that each request must have")
	flag.Parse()

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("http://%s\n", listener.Addr())
	registry := srfake.NewRegistry(srfake.WithAuth(*authorization))
	log.Fatal(http.Serve(listener, registry.Handler()))
}
