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
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/redistest"
)

// runOneTask uses the application's connections, the reserved ones and a subscription.
func (r *rig) runOneTask() {
	r.t.Helper()
	stop := r.work(succeed, "job")
	r.await(dueq.Complete, r.enqueue(dueq.Task{Type: "job"}))
	must(r.t, stop())
}

func TestURLsOfOneServer(t *testing.T) {
	t.Parallel()
	// A socket's path has to be shorter than that of a test's own directory may be.
	dir, err := os.MkdirTemp("", "dueq") //nolint:usetesting // See above.
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "socket")
	s := redistest.Real(t, "--unixsocket", socket, "--requirepass", "p@ss/word")

	for db, url := range map[string]string{
		"db0": "redis://:p%40ss%2Fword@" + s.Addr(),
		"db1": "valkey://default:p%40ss%2Fword@" + s.Addr() + "/1",
		"db2": "unix://:p%40ss%2Fword@" + socket + "?db=2",
	} {
		open(t, url, dueq.Config{}).runOneTask()
		if keyspace := s.Client(t).Info(t.Context(), "keyspace").Val(); !strings.Contains(keyspace, db+":") {
			t.Errorf("%s left nothing in %s", url, db)
		}
	}
}

func TestURLsOfSentinels(t *testing.T) {
	t.Parallel()
	m := redistest.NewMonitored(t)
	must(t, m.Master.Client(t).Do(t.Context(), "acl", "setuser", "app", "on", ">secret", "~*", "&*", "+@all").Err())
	ref := open(t, m.URL()+"/3", dueq.Config{}).enqueue(dueq.Task{Type: "job"})

	url := "redis+sentinel://" + m.Addrs()[0] + "/3?master_name=" + redistest.MasterName + "&username=app&password=secret"
	r := open(t, url, dueq.Config{MustExist: true})
	r.work(succeed, "job")
	r.await(dueq.Complete, ref)
}

func TestTLS(t *testing.T) {
	t.Parallel()
	certificate, file := selfSigned(t)
	rdb := redistest.Real(t).Client(t)
	err := rdb.Do(t.Context(), "config", "set", "tls-cert-file", file, "tls-key-file", file, "tls-auth-clients", "no").Err()
	port := redistest.FreePort(t)
	if err == nil {
		err = rdb.ConfigSet(t.Context(), "tls-port", port).Err()
	}
	if err != nil {
		t.Skipf("this server offers no TLS: %v", err)
	}
	addr := net.JoinHostPort("127.0.0.1", port)

	_, err = dueq.Open(t.Context(), "rediss://"+addr, dueq.Config{})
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

func TestDocumentedACLRuleIsEnough(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	testACL(t, s.URL(), dueq.Config{}, s)
}

// testACL uses every feature as the user that the docs define, to whom nothing may be denied.
func testACL(t *testing.T, url string, cfg dueq.Config, servers ...*redistest.Server) {
	page, err := os.ReadFile("../../docs/production.md")
	must(t, err)
	var rule []any
	for word := range strings.FieldsSeq(regexp.MustCompile(`(?m)^ACL SETUSER .*`).FindString(string(page))) {
		rule = append(rule, word)
	}
	for _, s := range servers {
		must(t, s.Client(t).Do(t.Context(), rule...).Err())
	}

	url = strings.Replace(url, "://", "://dueq:password@", 1)
	open(t, url, cfg).useEveryFeature()
	for _, s := range servers {
		denials, err := s.Client(t).ACLLog(t.Context(), 10).Result()
		must(t, err)
		for _, denial := range denials {
			t.Errorf("Redis denied the %s %s", denial.Reason, denial.Object)
		}
	}
	if _, err := dueq.Open(t.Context(), url, dueq.Config{Namespace: "other"}); err == nil || !strings.Contains(err.Error(), "NOPERM") {
		t.Errorf("opening another namespace gave %v, want NOPERM", err)
	}
}
