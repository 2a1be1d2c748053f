package demo

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/trigger"
)

type delivery struct {
	Coffee string `json:"coffee"`
	Bags   int    `json:"bags"`
}

// addWholesale makes the shop notify a café of its deliveries, by signed HTTP calls. The café
// listens on loopback until closeCafe is called.
func (s *shop) addWholesale() (closeCafe func(), err error) {
	secret := base64.StdEncoding.EncodeToString([]byte(rand.Text()))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	origin := "http://" + listener.Addr().String()
	call, err := trigger.New(trigger.Config{Allow: []string{origin}, Secret: secret})
	if err != nil {
		listener.Close()
		return nil, err
	}
	s.web.HandleURLs(call)

	notify := dueq.Define[delivery](dueq.Task{
		Type: "cafe:notify", URL: origin + "/deliveries", Timeout: 5 * time.Second, Retention: shortRetention,
	})
	nextID := idSequence("delivery", 500)
	s.addDemand(12, 20, func() dueq.Task { return notify.Task(nextID(), delivery{oneOf(coffees...), between(10, 40)}) })

	server := &http.Server{Handler: cafe(secret), ReadHeaderTimeout: 5 * time.Second}
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		_ = server.Serve(listener) // A failure here makes the calls fail, and their tasks record why.
	}()
	return func() {
		server.Close()
		<-closed
	}, nil
}

// cafe is the receiver, which needs no Redis. Now and then it is too busy to answer.
func cafe(secret string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if _, err := trigger.Verify(r, secret); err != nil {
			http.Error(w, err.Error(), http.StatusUnauthorized)
			return
		}
		if chance(15) {
			w.Header().Set("Retry-After", "10")
			http.Error(w, "the till is busy", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprint(w, `{"accepted":true}`)
	}
}
