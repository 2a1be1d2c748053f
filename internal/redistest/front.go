package redistest

import (
	"bufio"
	"bytes"
	"net"
	"regexp"
	"testing"
)

// Proxy starts a Proxy to the server. For a Cluster, the proxy stands in front of every node. It
// rewrites the addresses in the nodes' replies, so that no client bypasses it.
func (s *Server) Proxy(t testing.TB) *Proxy {
	t.Helper()
	p := NewProxy(t, s)
	if !s.clustered {
		return p
	}
	fronts, ports := map[*Server]net.Listener{}, map[string]string{}
	for _, node := range s.Nodes() {
		listener := listenForTest(t)
		fronts[node] = listener
		_, ports[node.port()], _ = net.SplitHostPort(listener.Addr().String())
	}
	for node, listener := range fronts {
		p.accept(listener, func() (net.Conn, error) {
			conn, err := net.Dial("tcp", node.addr)
			if err != nil {
				return nil, err
			}
			return &portRewriter{Conn: conn, replies: bufio.NewReader(conn), ports: ports}, nil
		})
	}
	p.endpoint = endpoint{addr: fronts[s.Masters()[0]].Addr().String(), clustered: true}
	return p
}

// A portRewriter is a connection to a Cluster's node. In the node's replies it replaces the ports of
// the nodes with those of the proxy.
type portRewriter struct {
	net.Conn
	replies *bufio.Reader
	ports   map[string]string
	unread  bytes.Reader
}

// nodePort matches a port: CLUSTER SLOTS has it after the host, and CLUSTER SHARDS after its label.
var nodePort = regexp.MustCompile(`(\n(?:127\.0\.0\.1|port)\r\n:)(\d+)`)

func (c *portRewriter) Read(p []byte) (int, error) {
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
