package connect_test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/dueq/dueq/internal/connect"
	"github.com/dueq/dueq/internal/redistest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func dial(t *testing.T, url string) redis.UniversalClient {
	t.Helper()
	rdb, err := connect.Dial(url)
	if err != nil {
		t.Fatalf("Dial(%q): %v", url, err)
	}
	t.Cleanup(func() { rdb.Close() })
	return rdb
}

// startSentinel returns the address of a stand-in that knows one master, "mymaster".
func startSentinel(t *testing.T, masterAddr string) string {
	t.Helper()
	host, port, err := net.SplitHostPort(masterAddr)
	must(t, err)
	sentinel := miniredis.RunT(t)
	must(t, sentinel.Server().Register("SENTINEL", func(peer *server.Peer, _ string, args []string) {
		if args[0] == "get-master-addr-by-name" && args[1] == "mymaster" {
			peer.WriteStrings([]string{host, port})
		} else {
			peer.WriteNull()
		}
	}))
	return sentinel.Addr()
}

func TestDialReadsEveryScheme(t *testing.T) {
	t.Parallel()
	for url, want := range map[string]string{
		"redis://":                          "localhost:6379 : db=0 tls=false",
		"REDIS://u:p%2F%23@a:1/2":           "a:1 u:p/# db=2 tls=false",
		"redis://:p@ss,word@[::1]":          "[::1]:6379 :p@ss,word db=0 tls=false",
		"rediss://a?db=3":                   "a:6379 : db=3 tls=true",
		"valkey://a/1/":                     "a:6379 : db=1 tls=false",
		"Valkeys://a":                       "a:6379 : db=0 tls=true",
		"unix:///run/a%40b.sock":            "/run/a@b.sock : db=0 tls=false",
		"unix://:p@/run/a.sock?db=4":        "/run/a.sock :p db=4 tls=false",
		"redis+cluster://u:p@a:1,b,[::1]/0": "[a:1 b:6379 [::1]:6379] u:p tls=false",
		"rediss+cluster://a:1?addr=b:2":     "[a:1 b:2] : tls=true",

		"redis+sentinel://:s@a:1,b:2/m/5?password=p": "FailoverClient :p db=5 tls=false",
		"rediss+sentinel://a/6?master_name=m":        "FailoverClient : db=6 tls=true",
	} {
		var got string
		var deadlines bool
		switch rdb := dial(t, " "+url+"\n").(type) {
		case *redis.Client:
			o := rdb.Options()
			got = fmt.Sprintf("%s %s:%s db=%d tls=%t", o.Addr, o.Username, o.Password, o.DB, o.TLSConfig != nil)
			deadlines = o.ContextTimeoutEnabled
		case *redis.ClusterClient:
			o := rdb.Options()
			got = fmt.Sprintf("%s %s:%s tls=%t", o.Addrs, o.Username, o.Password, o.TLSConfig != nil)
			deadlines = o.ContextTimeoutEnabled
		}
		if got != want || !deadlines {
			t.Errorf("Dial(%q) = %s, deadlines %t; want %s", url, got, deadlines, want)
		}
	}
}

func TestDialFindsTheMasterThroughAnySentinel(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		notASentinel := redistest.Mini(t).Addr()
		hosts := notASentinel + "," + startSentinel(t, s.Addr())
		for _, path := range []string{"/mymaster", "/mymaster/0", "?master_name=mymaster"} {
			must(t, dial(t, "redis+sentinel://"+hosts+path).Incr(t.Context(), "n").Err())
		}
		if n, err := dial(t, s.URL()).Get(t.Context(), "n").Int(); n != 3 {
			t.Errorf("the master counted %d, %v; want 3", n, err)
		}
	})
}

func TestDialNamesTheFault(t *testing.T) {
	t.Parallel()
	for url, want := range map[string]string{
		"":                                    "must start with",
		"localhost:6379":                      "must start with",
		"http://a":                            "must start with",
		"redis://a,b":                         "several hosts",
		"redis://a:70000":                     "port",
		"redis://a/x":                         "database number",
		"redis://a/-1":                        "database number",
		"redis://:p@a?bogus=1":                "bogus",
		"redis://a?read_timeout=soon":         "read_timeout",
		"redis://a?pool_size=9999999999":      "out of range",
		"redis://a?password=p":                "only a Sentinel URL",
		"redis://:p/q@a":                      "percent-encode",
		"unix://":                             "absolute",
		"unix://run/a.sock":                   "absolute",
		"redis+cluster://a/1":                 "database 0",
		"redis+cluster://a,,b":                "each host",
		"redis+sentinel://a":                  "name is missing",
		"redis+sentinel://a/1":                "name is missing",
		"redis+sentinel://a/m/x":              "/master/db",
		"redis+sentinel://a/m?master_name=n":  "different masters",
		"redis+sentinel://a/m?replica_only=1": "needs the master",

		"redis+sentinel://a/m?route_randomly=1": "needs the master",
	} {
		if rdb, err := connect.Dial(url); rdb != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Dial(%q) = %v, %v; want an error with %q", url, rdb, err, want)
		}
	}
}

// A password must reach neither an error nor an address, which network errors quote.
func TestDialNeverShowsAPassword(t *testing.T) {
	t.Parallel()
	forms := []string{
		":PW@a", "redis://u:PW", "redis://:PW@a", "redis://u:PW@a/x", "redis://:PW@a?bogus=1",
		"redis://a?password=PW", "redis://a?Password=PW", "redis://a/0&password=PW", "htp://:PW@a",
		"unix://:PW@/a.sock", "redis+cluster://:PW@a,b", "redis+cluster://a,password=PW",
		"redis+sentinel://:PW@a/m", "redis+sentinel://a/m?password=PW", "redis+sentinel://a/m?password=PW&db=x",
	}
	specials := []string{"", "/", "#", "?", "@", "%", "&", ";", ":", ",", " ", "[", "=", "://", "\x00"}
	for _, form := range forms {
		for _, first := range specials {
			for _, second := range specials {
				password := "7391" + first + "xyzzy" + second + "plugh"
				if form == "redis://u:PW" {
					password = "xyzzy" + password // digits alone would be the port of the host u
				}
				url := strings.Replace(form, "PW", password, 1)
				if strings.HasSuffix(form, "PW") && strings.Contains(password, "@") && !strings.Contains(form, "?") {
					continue // reads as user info followed by a host, and cannot be told from that
				}
				shown := visibleAfterDial(url)
				for _, part := range []string{"7391", "xyzzy", "plugh"} {
					if strings.Contains(shown, part) {
						t.Fatalf("Dial(%q) shows %q", url, shown)
					}
				}
			}
		}
	}
}

func visibleAfterDial(url string) string {
	rdb, err := connect.Dial(url)
	if err != nil {
		return err.Error()
	}
	defer rdb.Close()
	if cluster, ok := rdb.(*redis.ClusterClient); ok {
		return fmt.Sprint(cluster.Options().Addrs)
	}
	return fmt.Sprint(rdb)
}
