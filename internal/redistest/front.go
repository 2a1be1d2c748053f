package redistest

import (
	"bufio"
	"bytes"
	"net"
	"regexp"
	"testing"
)

// Proxy starts a Proxy to the server. For a Cluster it stands in front of every
// node, and changes their answers about each other so that no client goes round it.
func (s *Server) Proxy(t testing.TB) *Proxy {
	t.Helper()
	p := NewProxy(t, s)
	if !s.clustered {
		return p
	}
	fronts, ports := map[*Server]net.Listener{}, map[string]string{}
	for _, node := range s.Nodes() {
		listener, err := listenOnLoopback()
		must(t, err)
		t.Cleanup(func() { listener.Close() })
		fronts[node] = listener
		_, ports[node.port()], _ = net.SplitHostPort(listener.Addr().String())
	}
	for node, listener := range fronts {
		p.goroutines.Go(func() {
			for {
				client, err := listener.Accept()
				if err != nil {
					return
				}
				p.goroutines.Go(func() { p.serveNode(client, node, ports) })
			}
		})
	}
	p.endpoint = endpoint{addr: fronts[s.Masters()[0]].Addr().String(), clustered: true}
	return p
}

func (p *Proxy) serveNode(client net.Conn, node *Server, ports map[string]string) {
	server, err := net.Dial("tcp", node.addr)
	if err != nil {
		client.Close()
		return
	}
	l := &link{proxy: p, client: client, server: &readdressed{Conn: server, replies: bufio.NewReader(server), ports: ports}}
	if !p.admit(l) {
		l.close()
		return
	}
	l.run()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.links, l)
}

// readdressed is a connection to a node, whose answers about the Cluster name other ports.
type readdressed struct {
	net.Conn
	replies *bufio.Reader
	ports   map[string]string
	unread  bytes.Reader
}

// nodePort matches a port: CLUSTER SLOTS has it after the host, and CLUSTER SHARDS after its label.
var nodePort = regexp.MustCompile(`(\n(?:127\.0\.0\.1|port)\r\n:)(\d+)`)

func (c *readdressed) Read(p []byte) (int, error) {
	if c.unread.Len() == 0 {
		reply, err := readFrame(c.replies)
		if err != nil {
			return 0, err
		}
		c.unread.Reset(nodePort.ReplaceAllFunc(reply.raw, func(match []byte) []byte {
			parts := nodePort.FindStringSubmatch(string(match))
			return []byte(parts[1] + c.ports[parts[2]])
		}))
	}
	return c.unread.Read(p)
}
