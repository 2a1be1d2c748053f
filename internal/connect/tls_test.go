package connect_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq/internal/connect"
)

// Two names of this machine, of which a certificate can have either.
const (
	name    = "localhost"
	address = "127.0.0.1"
)

// serveTLS starts a server with a certificate for one host, which it adds to roots.
func serveTLS(t *testing.T, host string, roots *x509.CertPool) *miniredis.Miniredis {
	t.Helper()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), DNSNames: []string{host}}
	if ip := net.ParseIP(host); ip != nil {
		template.DNSNames, template.IPAddresses = nil, []net.IP{ip}
	}
	template.Subject.CommonName = rand.Text()
	signed, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	certificate, err := x509.ParseCertificate(signed)
	must(t, err)
	roots.AddCert(certificate)

	s := miniredis.NewMiniRedis()
	must(t, s.StartTLS(&tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{signed}, PrivateKey: private}}}))
	t.Cleanup(s.Close)
	return s
}

// announce makes a server answer as a Sentinel, and as a node of a Cluster, that knows one master.
func announce(s *miniredis.Miniredis, host string, port int) {
	s.Server().SetPreHook(func(peer *server.Peer, command string, args ...string) bool {
		switch {
		case command == "SENTINEL" && args[0] == "get-master-addr-by-name":
			peer.WriteLen(2)
			peer.WriteBulk(host)
			peer.WriteBulk(strconv.Itoa(port))
		case command == "SENTINEL":
			peer.WriteLen(0)
		case command == "CLUSTER" && strings.EqualFold(args[0], "slots"):
			peer.WriteLen(1)
			peer.WriteLen(3)
			peer.WriteInt(0)
			peer.WriteInt(16383)
			peer.WriteLen(2)
			peer.WriteBulk(host)
			peer.WriteInt(port)
		case command == "CLUSTER":
			peer.WriteError("ERR unknown subcommand")
		default:
			return false
		}
		return true
	})
}

func TestEachHostIsCheckedAgainstItsOwnName(t *testing.T) {
	t.Parallel()
	for what, c := range map[string]struct {
		// first is the URL's first host, which announces the master as announced.
		first, announced, certificate string
		listed, untrusted             bool
		refusal                       string
	}{
		"a name behind an address":           {first: address, announced: name, certificate: name},
		"an address behind a name":           {first: name, announced: address, certificate: address},
		"an address with the first's name":   {first: name, announced: address, certificate: name},
		"a name with the first's address":    {first: address, announced: name, certificate: address, refusal: "wanted to match localhost"},
		"a listed address with another name": {first: name, announced: address, certificate: name, listed: true, refusal: address},
		"an address with a stranger's name":  {first: name, announced: address, certificate: "other.test", refusal: address},
		"an address with an unknown issuer":  {first: name, announced: address, certificate: name, untrusted: true, refusal: "unknown authority"},
	} {
		for scheme, tail := range map[string]string{"rediss+sentinel": "/main?max_retries=-1", "rediss+cluster": "?max_redirects=-1"} {
			t.Run(what+" "+scheme, func(t *testing.T) {
				t.Parallel()
				roots := x509.NewCertPool()
				issuers := roots
				if c.untrusted {
					issuers = x509.NewCertPool()
				}
				first, master := serveTLS(t, c.first, roots), serveTLS(t, c.certificate, issuers)
				for _, s := range []*miniredis.Miniredis{first, master} {
					announce(s, c.announced, master.Server().Addr().Port)
				}
				hosts := net.JoinHostPort(c.first, first.Port())
				if c.listed {
					hosts += "," + master.Addr()
				}

				rdb := dial(t, scheme+"://"+hosts+tail)
				switch rdb := rdb.(type) {
				case *redis.Client:
					rdb.Options().TLSConfig.RootCAs = roots
				case *redis.ClusterClient:
					rdb.Options().TLSConfig.RootCAs = roots
				}
				reserved, _ := connect.Reserve(rdb)
				defer reserved.Close()
				for pool, client := range map[string]redis.UniversalClient{"shared": rdb, "reserved": reserved} {
					err := client.Set(t.Context(), pool, 1, 0).Err()
					if accepted := c.refusal == ""; master.Exists(pool) != accepted || !accepted && !strings.Contains(fmt.Sprint(err), c.refusal) {
						t.Errorf("the %s pool gave %v, want the refusal %q", pool, err, c.refusal)
					}
				}
			})
		}
	}
}
