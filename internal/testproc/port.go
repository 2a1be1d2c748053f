package testproc

import "net"

// Loopback is the address on which the servers listen.
const Loopback = "127.0.0.1"

// StartAttempts is how many ports to try for a server, since another process can
// take a free port before the server binds it.
const StartAttempts = 5

// Listen listens on a free loopback port.
func Listen() (net.Listener, error) {
	return net.Listen("tcp", net.JoinHostPort(Loopback, "0"))
}

// FreePort returns a loopback port that was free a moment ago.
func FreePort() (string, error) {
	listener, err := Listen()
	if err != nil {
		return "", err
	}
	defer listener.Close()
	_, port, err := net.SplitHostPort(listener.Addr().String())
	return port, err
}
