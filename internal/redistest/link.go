package redistest

import (
	"bufio"
	"net"
	"strings"
	"sync"
)

// A link is one client's connection through a Proxy. It pairs replies with requests, so that a fault aimed at a
// command hits that command's reply. One goroutine relays each direction, and mu guards what the two share.
type link struct {
	proxy          *Proxy
	client, server net.Conn

	mu         sync.Mutex
	unanswered []request
	subscriber bool
}

type request struct {
	args         []string
	subscription bool
	traps        []*trap
}

// run relays in both directions until either side closes.
func (l *link) run() {
	var replies sync.WaitGroup
	replies.Go(func() { l.relay(l.server, l.client, l.passReply) })
	l.relay(l.client, l.server, l.passRequest)
	replies.Wait()
}

func (l *link) close() {
	l.client.Close()
	l.server.Close()
}

func (l *link) relay(from, to net.Conn, pass func(*frame) bool) {
	defer l.close()
	r := bufio.NewReader(from)
	for {
		f, err := readFrame(r)
		if err != nil {
			return
		}
		if !pass(&f) {
			continue
		}
		if _, err := to.Write(f.raw); err != nil {
			return
		}
	}
}

func (l *link) passRequest(f *frame) bool {
	req := request{args: f.words, subscription: isSubscription(*f), traps: l.proxy.inspect(f.words)}
	if l.proxy.swallows(l) {
		return false
	}
	if raw := l.proxy.replacement(f.words); raw != nil {
		f.raw = raw
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unanswered = append(l.unanswered, req)
	l.subscriber = l.subscriber || req.subscription
	return true
}

func (l *link) passReply(f *frame) bool {
	if l.proxy.swallows(l) {
		return false
	}
	req, solicited := l.answeredBy(*f)
	if !solicited {
		return !isMessage(*f) || !l.proxy.dropsMessages()
	}
	if f.asksForRepeat() || l.proxy.hides(req.args) {
		return true
	}
	l.proxy.notifyReplyWatchers(req.args, f.words)
	if t := l.proxy.take(req.traps); t != nil {
		l.close()
		close(t.sprung)
		return false
	}
	return true
}

// answeredBy removes and returns the request that f answers, if there is one.
func (l *link) answeredBy(f frame) (request, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.unanswered) == 0 {
		return request{}, false
	}
	oldest := l.unanswered[0]
	// RESP2 has no push type: there, a subscriber's notifications are arrays.
	notification := f.isPush() || l.subscriber && f.isArray() && (isMessage(f) || isSubscription(f))
	// A subscription is confirmed once per channel, and the first confirmation counts as its reply.
	confirmation := oldest.subscription && isSubscription(f)
	if notification && !confirmation {
		return request{}, false
	}
	l.unanswered = l.unanswered[1:]
	return oldest, true
}

// isSubscription matches the commands from SUBSCRIBE to PUNSUBSCRIBE, and their confirmations.
func isSubscription(f frame) bool {
	return strings.HasSuffix(strings.ToLower(f.name()), "subscribe")
}

func isMessage(f frame) bool {
	name := f.name()
	return name == "message" || name == "pmessage" || name == "smessage"
}
