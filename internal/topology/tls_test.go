package topology_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/redistest"
)

const loopback = "127.0.0.1"

func TestTLS(t *testing.T) {
	t.Parallel()
	certificate, file := selfSigned(t)
	addr := net.JoinHostPort(loopback, serveTLS(t, redistest.Real(t), file))

	_, err := dueq.Open(t.Context(), "rediss://"+addr, dueq.Config{})
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); !ok {
		t.Errorf("with a certificate that nobody vouches for, Open gave %v", err)
	}
	for _, scheme := range []string{"rediss", "valkeys"} {
		open(t, scheme+"://"+addr+"?skip_verify=true", dueq.Config{}).runOneTask()
	}

	roots := x509.NewCertPool()
	roots.AddCert(certificate)
	trusting := redis.NewClient(&redis.Options{Addr: addr, TLSConfig: &tls.Config{RootCAs: roots}})
	t.Cleanup(func() { _ = trusting.Close() })
	openWith(t, dueq.Config{}, func(ctx context.Context, cfg dueq.Config) (*dueq.Queue, error) {
		return dueq.New(ctx, trusting, cfg)
	}).runOneTask()
}

func TestTLSOnACluster(t *testing.T) {
	t.Parallel()
	_, file := selfSigned(t)
	node := redistest.Real(t, "--cluster-enabled", "yes", "--cluster-port", redistest.FreePort(t), "--cluster-announce-ip", loopback)
	port, rdb := serveTLS(t, node, file), node.Client(t)
	must(t, rdb.Do(t.Context(), "config", "set", "tls-cluster", "yes", "cluster-announce-tls-port", port).Err())
	must(t, rdb.ClusterAddSlotsRange(t.Context(), 0, 16383).Err())
	(&rig{t: t, ctx: t.Context()}).until("the node serves its slots", func() bool {
		return strings.Contains(rdb.ClusterInfo(t.Context()).Val(), "cluster_state:ok")
	})

	open(t, "rediss+cluster://"+net.JoinHostPort(loopback, port)+"?skip_verify=true", dueq.Config{}).runOneTask()
}

func TestTLSUnderSentinel(t *testing.T) {
	t.Parallel()
	_, file := selfSigned(t)
	master, port := serveTLS(t, redistest.Real(t), file), redistest.FreePort(t)
	redistest.NewSentinel(t, master, "--tls-port", port, "--tls-cert-file", file, "--tls-key-file", file,
		"--tls-ca-cert-file", file, "--tls-auth-clients", "no", "--tls-replication", "yes")

	url := "rediss+sentinel://" + net.JoinHostPort(loopback, port) + "/" + redistest.MasterName + "?skip_verify=true"
	open(t, url, dueq.Config{}).runOneTask()
}

// serveTLS has a server take TLS connections too, and returns their port.
func serveTLS(t *testing.T, s *redistest.Server, file string) (port string) {
	t.Helper()
	port, rdb := redistest.FreePort(t), s.Client(t)
	err := rdb.Do(t.Context(), "config", "set",
		"tls-cert-file", file, "tls-key-file", file, "tls-ca-cert-file", file, "tls-auth-clients", "no").Err()
	if err != nil {
		t.Skipf("this server offers no TLS: %v", err)
	}
	must(t, rdb.ConfigSet(t.Context(), "tls-port", port).Err())
	return port
}

// selfSigned returns a certificate for the loopback address, and a file with it and its key.
func selfSigned(t *testing.T) (certificate *x509.Certificate, file string) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	template.Subject.CommonName = "test"
	signed, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
	text = append(text, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	file = filepath.Join(t.TempDir(), "server.pem")
	must(t, os.WriteFile(file, text, 0o600))
	certificate, err = x509.ParseCertificate(signed)
	must(t, err)
	return certificate, file
}
