package topology_test

import (
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/dueq/dueq"
	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
)

// runOneTask runs one task, which uses the application's connections, the reserved connections and a
// subscription.
func (r *rig) runOneTask() {
	r.t.Helper()
	stop := r.work(succeed, "job")
	r.await(dueq.Complete, r.enqueue(dueq.Task{Type: "job"}))
	must(r.t, stop())
}

func TestURLsOfOneServer(t *testing.T) {
	t.Parallel()
	// The test's own temporary directory may be too long for the path of a socket.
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

func TestOpenNamesAMistakeInASentinelURL(t *testing.T) {
	t.Parallel()
	master := redistest.Real(t)
	_, port, _ := net.SplitHostPort(master.Addr())
	sentinel := redistest.NewSentinel(t, port).Addr()
	for url, want := range map[string]string{
		"redis+sentinel://" + sentinel + "/other":                              "no Sentinel knows a master",
		"redis://" + sentinel:                                                  "redis+sentinel://",
		"redis+sentinel://app:secret@" + sentinel + "/" + redistest.MasterName: "?password=",
	} {
		if _, err := dueq.Open(t.Context(), url, dueq.Config{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Open(%s) gave %v, want a word of %q", url, err, want)
		}
	}
}

func TestDocumentedACLRuleIsEnough(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	testACL(t, asDocumentedUser(s.URL()), dueq.Config{}, s)
}

func TestDocumentedACLRuleIsEnoughUnderSentinel(t *testing.T) {
	t.Parallel()
	m := redistest.NewMonitored(t)
	for _, s := range m.Sentinels {
		must(t, s.Client(t).Do(t.Context(), "acl", "setuser", "watcher", "on", ">p@ss", "&*", "+@all").Err())
	}
	url := strings.Replace(m.URL(), "://", "://watcher:p%40ss@", 1) + "?username=dueq&password=password"
	testACL(t, url, dueq.Config{WaitReplicas: 1}, append(m.Replicas, m.Master)...)

	_, err := dueq.Open(t.Context(), strings.Replace(url, "p%40ss", "not-it", 1), dueq.Config{})
	if err == nil || strings.Contains(err.Error(), "not-it") {
		t.Errorf("with a wrong password for the Sentinels, Open gave %v", err)
	}
}

// asDocumentedUser returns a URL with the credentials of the user that the docs define.
func asDocumentedUser(url string) string { return strings.Replace(url, "://", "://dueq:password@", 1) }

// testACL uses every feature as the user that the docs define, and fails if Redis denies that user anything.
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

	r := open(t, url, cfg)
	r.useEveryFeature()
	for _, s := range servers {
		denials, err := s.Client(t).ACLLog(t.Context(), 10).Result()
		must(t, err)
		for _, denial := range denials {
			t.Errorf("Redis denied the %s %s", denial.Reason, denial.Object)
		}
	}
	// Servers also tries CONFIG GET, which the rule denies since it shows passwords.
	masters, err := r.Servers(r.ctx)
	must(t, err)
	for _, master := range masters {
		expect.Equal(t, "the eviction policy", master.Settings["maxmemory-policy"], "noeviction")
	}
	if _, err := dueq.Open(t.Context(), url, dueq.Config{Namespace: "other"}); err == nil || !strings.Contains(err.Error(), "NOPERM") {
		t.Errorf("opening another namespace gave %v, want NOPERM", err)
	}
}
