package server

import (
	"fmt"
	"net"
	"strings"
)

// Listeners are where a server is reached. Metrics may be nil.
type Listeners struct{ RPCs, Metrics net.Listener }

// Listen opens the two addresses; metricsAddress may be empty. Unless
// anyInterface is set, RPCs are served on loopback alone.
func Listen(address, metricsAddress string, anyInterface bool) (on Listeners, err error) {
	resolved, err := net.ResolveTCPAddr("tcp", strings.TrimSpace(address))
	if err != nil {
		return on, fmt.Errorf("--address=%q is not usable (%w): write HOST:PORT, such as 127.0.0.1:8086", address, err)
	}
	if !anyInterface && !resolved.IP.IsLoopback() {
		return on, fmt.Errorf("--address=%q is not loopback, and anyone who reaches it could delete nodes: set --cert, --key-cert and --ca-cert, or pass --insecure-plaintext", address)
	}
	if on.RPCs, err = net.ListenTCP("tcp", resolved); err != nil {
		return on, fmt.Errorf("%w: choose another --address", err)
	}
	if metricsAddress = strings.TrimSpace(metricsAddress); metricsAddress == "" {
		return on, nil
	}
	if on.Metrics, err = net.Listen("tcp", metricsAddress); err != nil {
		on.RPCs.Close()
		return on, fmt.Errorf("%w: choose another --metrics-address", err)
	}
	return on, nil
}

func (on Listeners) metricsAddress() string {
	if on.Metrics == nil {
		return ""
	}
	return on.Metrics.Addr().String()
}
