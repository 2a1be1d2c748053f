package rig

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Server is a redis-server without persistence, which lasts as long as its Run.
type Server struct {
	*redis.Client
	run *Run
}

// StartServer starts a Server on a free loopback port, with any further arguments.
func (r *Run) StartServer(args ...string) *Server {
	dir, err := os.MkdirTemp("", "dueq-bench-")
	r.Check(err)
	r.Cleanup(func() { _ = os.RemoveAll(dir) })

	port := r.freePort()
	args = append(args, "--bind", loopback, "--port", port, "--dir", dir, "--save", "", "--appendonly", "no")
	args = append(args, "--slowlog-log-slower-than", "-1") // SLOWLOG's entries would count as the tasks' memory.
	cmd := exec.CommandContext(r.ctx, r.program, args...)
	r.Check(cmd.Start())
	r.Cleanup(func() { kill(cmd) })

	addr := net.JoinHostPort(loopback, port)
	r.await(r.program+" to listen", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	s := &Server{redis.NewClient(&redis.Options{Addr: addr, ReadTimeout: time.Minute}), r}
	r.Cleanup(func() { _ = s.Close() })
	return s
}

const loopback = "127.0.0.1"

func (r *Run) listen() net.Listener {
	listener, err := net.Listen("tcp", net.JoinHostPort(loopback, "0"))
	r.Check(err)
	return listener
}

func (r *Run) freePort() string {
	listener := r.listen()
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// URL is where the server listens.
func (s *Server) URL() string { return "redis://" + s.Options().Addr }

// Usage is what a server holds, and what it has done since it started.
type Usage struct {
	CPU   time.Duration
	Bytes float64
	// Commands includes those inside scripts, and leaves out the benchmark's own INFO.
	Commands, Scripts float64
	// Logged is the size of the append-only file, after StartLogging.
	Logged float64
}

// Usage reads the server's INFO.
func (s *Server) Usage() Usage {
	info, err := s.InfoMap(s.run.ctx, "cpu", "memory", "persistence", "commandstats").Result()
	s.run.Check(err)
	number := func(text string) float64 {
		n, err := strconv.ParseFloat(text, 64)
		s.run.Check(err)
		return n
	}
	cpu, memory := info["CPU"], info["Memory"]
	u := Usage{
		CPU:   time.Duration((number(cpu["used_cpu_sys"]) + number(cpu["used_cpu_user"])) * float64(time.Second)),
		Bytes: number(memory["used_memory"]),
	}
	u.Logged = number(cmp.Or(info["Persistence"]["aof_current_size"], "0"))
	for name, stats := range info["Commandstats"] {
		var calls float64
		_, err := fmt.Sscanf(stats, "calls=%g", &calls)
		s.run.Check(err)
		if name != "cmdstat_info" {
			u.Commands += calls
		}
		if strings.HasPrefix(name, "cmdstat_eval") || strings.HasPrefix(name, "cmdstat_fcall") {
			u.Scripts += calls
		}
	}
	return u
}

// StartLogging turns the append-only file on, without rewrites, so that its growth can be measured.
func (s *Server) StartLogging() {
	s.run.Check(s.Do(s.run.ctx, "config", "set", "auto-aof-rewrite-percentage", 0, "appendonly", "yes").Err())
	s.run.await("the append-only file", func() bool {
		return s.InfoMap(s.run.ctx, "persistence").Item("Persistence", "aof_rewrite_in_progress") == "0"
	})
}

// Connections counts the server's clients, without the benchmark's own.
func (s *Server) Connections() int {
	count, err := strconv.Atoi(s.InfoMap(s.run.ctx, "clients").Item("Clients", "connected_clients"))
	s.run.Check(err)
	return count - int(s.PoolStats().TotalConns)
}

// Since returns by how much the usage has grown.
func (u Usage) Since(before Usage) Usage {
	return Usage{u.CPU - before.CPU, u.Bytes - before.Bytes, u.Commands - before.Commands, u.Scripts - before.Scripts, u.Logged - before.Logged}
}
