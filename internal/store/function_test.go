package store_test

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/dueq/dueq/internal/expect"
	"github.com/dueq/dueq/internal/redistest"
	"github.com/dueq/dueq/internal/store"
)

// A watchedStore is a store behind a proxy, which notes how it sends its registrations and exchanges.
type watchedStore struct {
	*store.Store
	t     *testing.T
	admin *redis.Client
	proxy *redistest.Proxy

	mu   sync.Mutex
	sent []string
}

func watchStore(t *testing.T, server *redistest.Server) *watchedStore {
	t.Helper()
	redistest.NeedFunctions(t)
	w := &watchedStore{t: t, admin: server.Client(t), proxy: server.Proxy(t)}
	var err error
	if w.Store, err = store.Open(t.Context(), w.proxy.Client(t), store.Config{Namespace: "test"}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = w.Close() })
	w.proxy.Watch(func(args []string) {
		if redistest.CallsAnyScript(args) || args[0] == "function" {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.sent = append(w.sent, args[0])
		}
	})
	return w
}

// commands returns the names of the commands that were sent since it was last called.
func (w *watchedStore) commands() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	names := strings.Join(w.sent, " ")
	w.sent = nil
	return names
}

func (w *watchedStore) do(command string) {
	w.t.Helper()
	var args []any
	for word := range strings.FieldsSeq(command) {
		args = append(args, word)
	}
	expect.Equal(w.t, "the error of "+command, w.admin.Do(w.t.Context(), args...).Err(), nil)
}

func (w *watchedStore) register() error {
	return w.RegisterAll(w.t.Context(), []store.Registration{{
		Ref: store.Ref{Type: "job", ID: store.RandomID(10)}, Settings: store.Settings{Type: "job"}, Content: []byte("content"),
	}})
}

// wantRegistration registers a task, and checks which commands that took.
func (w *watchedStore) wantRegistration(commands string) {
	w.t.Helper()
	w.commands()
	expect.Equal(w.t, "the registration's error", w.register(), nil)
	expect.Equal(w.t, "the registration's commands", w.commands(), commands)
}

// claim returns how many tasks an exchange has claimed.
func (w *watchedStore) claim() int {
	w.t.Helper()
	result, err := w.Exchange(w.t.Context(), &store.Exchange{Slots: 100, Lease: time.Hour, Class: store.Class{TypesDigest: "job"}, Renew: true, Types: []string{"job"}})
	expect.Equal(w.t, "the exchange's error", err, nil)
	return len(result.Claimed)
}

func (w *watchedStore) restarted() bool {
	select {
	case <-w.Restarts():
		return true
	default:
		return false
	}
}

// registerFor registers tasks for some time, or until one goes as a function,
// and reports whether one did.
func (w *watchedStore) registerFor(length time.Duration) (asFunction bool) {
	w.t.Helper()
	w.commands()
	ticker := time.NewTicker(50 * time.Millisecond)
	defer ticker.Stop()
	for began := time.Now(); !asFunction && time.Since(began) < length; <-ticker.C {
		expect.Equal(w.t, "the registration's error", w.register(), nil)
		asFunction = strings.Contains(w.commands(), "fcall")
	}
	return asFunction
}

func (w *watchedStore) refuse(text string, commands ...string) {
	w.proxy.Answer(func(args []string) string {
		if slices.Contains(commands, args[0]) {
			return "-" + text
		}
		return ""
	})
}

func TestTheLibraryIsLoadedWheneverItIsMissing(t *testing.T) {
	t.Parallel()
	w := watchStore(t, redistest.Real(t))
	w.wantRegistration("fcall function fcall")
	w.wantRegistration("fcall")
	w.do("function flush")
	w.wantRegistration("fcall function fcall")

	// Another process loads the library between the call and the load.
	w.do("function flush")
	w.proxy.Watch(func(args []string) {
		if args[0] == "function" {
			expect.Equal(t, "the other load's error", w.admin.FunctionLoad(t.Context(), args[2]).Err(), nil)
		}
	})
	w.wantRegistration("fcall function fcall")
	expect.Equal(t, "tasks", w.claim(), 4)
}

func TestAServerThatRefusesFunctionsIsNotAskedAgain(t *testing.T) {
	t.Parallel()
	for name, refuse := range map[string]func(*watchedStore){
		"an ACL without FCALL":    func(w *watchedStore) { w.do("acl setuser default -fcall") },
		"an ACL without FUNCTION": func(w *watchedStore) { w.do("acl setuser default -function") },
		"an unknown command":      func(w *watchedStore) { w.refuse("ERR unknown command 'fcall', with args '@user_function'", "fcall") },
		"a host's own error":      func(w *watchedStore) { w.refuse("ERR this plan has no functions", "function") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := watchStore(t, redistest.Real(t))
			refuse(w)
			expect.Equal(t, "the first registration's error", w.register(), nil)
			expect.Equal(t, "tasks", w.claim(), 1)
			expect.Equal(t, "FCALL was tried again", w.registerFor(1300*time.Millisecond), false)
		})
	}
}

func TestFunctionsAreUsedAgainAfterAPassingRefusal(t *testing.T) {
	t.Parallel()
	for words, commands := range map[string][2]string{
		"NOPERM":     {"acl setuser default resetkeys", "acl setuser default allkeys"},
		"NOREPLICAS": {"config set min-replicas-to-write 1", "config set min-replicas-to-write 0"},
		"OOM":        {"config set maxmemory 1", "config set maxmemory 0"},
	} {
		t.Run(words, func(t *testing.T) {
			t.Parallel()
			w := watchStore(t, redistest.Real(t))
			w.do(commands[0])
			if err := w.register(); err == nil || !strings.Contains(err.Error(), words) {
				t.Errorf("the registration gave %v, want %s", err, words)
			}
			w.do(commands[1])
			expect.Equal(t, "FCALL was used again", w.registerFor(20*time.Second), true)
		})
	}
}

func TestAFullRedisGetsCallsByEval(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]string{"with the library": "ping", "without it": "function flush"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := watchStore(t, redistest.Real(t))
			expect.Equal(t, "the first registration's error", w.register(), nil)
			w.do(prepare)
			w.do("config set maxmemory 1")
			began := time.Now()
			expect.Equal(t, "tasks claimed", w.claim(), 1)
			w.commands()
			if err := w.register(); err == nil || !strings.Contains(err.Error(), "OOM") {
				t.Errorf("the registration gave %v, want OOM", err)
			}
			if commands := w.commands(); strings.Contains(commands, "fcall") && time.Since(began) < time.Second {
				t.Errorf("the next call took %q, want no FCALL", commands)
			}
			expect.Equal(t, "tasks that the refused registration left", w.claim(), 0)
		})
	}
}

func TestAFunctionsOwnErrorIsNotRepeatedByEval(t *testing.T) {
	t.Parallel()
	w := watchStore(t, redistest.Real(t))
	expect.Equal(t, "the first registration's error", w.register(), nil)
	for text, sorted := range map[string]func(error) bool{
		"ERR user_function:2: attempt to index local 'x' (a nil value) script: f, on @user_function:2.": store.IsBadData,
		"ERR Script killed by user with FUNCTION KILL. script: on @user_function:7.":                    store.IsOutage,
		"ERR ACL failure in script: no permissions script: f, on @user_function:5.":                     func(err error) bool { return err != nil },
	} {
		w.refuse(text, "fcall")
		expect.Equal(t, "sorted rightly: "+text, sorted(w.register()), true)
		expect.Equal(t, "repeated: "+text, strings.Contains(w.commands(), "eval"), false)
	}
}

func TestAnExchangeNoticesARestartThatKeptTheLibrary(t *testing.T) {
	t.Parallel()
	server := redistest.NewDurable(t)
	w := watchStore(t, server.Server)
	w.claim()
	expect.Equal(t, "a restart at the first exchange", w.restarted(), true)
	w.claim()
	expect.Equal(t, "a restart at the second", w.restarted(), false)

	server.Restart(t)
	w.commands()
	expect.Equal(t, "the registration's error", w.register(), nil)
	expect.Equal(t, "tasks", w.claim(), 1)
	expect.Equal(t, "the library was loaded again", strings.Contains(w.commands(), "function"), false)
	expect.Equal(t, "a restart after the restart", w.restarted(), true)
}
