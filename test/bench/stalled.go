package main

import (
	"context"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
	"github.com/asgprovider/asg-provider/test/process"
)

// stalling is a client's connection that stops reading once told to.
type stalling struct {
	net.Conn
	stalled *atomic.Bool
	ended   context.Context
}

func (c stalling) Read(buffer []byte) (int, error) {
	if c.stalled.Load() {
		<-c.ended.Done()
	}
	return c.Conn.Read(buffer)
}

// stalledClients has four clients send 256 calls each for the largest reply, and stop reading.
func stalledClients(o options) {
	var r results
	defer r.print()
	for _, how := range o.available(sidecar, baseline) {
		s := o.start(how, shape{groups: 1, nodes: 1000})
		s.awaitTemplates()
		sample := func(when string) {
			metrics := must(process.Get(s.metricsAddress, "/metrics"))
			r.add("Resident memory "+when+" (MiB)", how.name, s.statusMiB("VmRSS:"))
			r.add("Heap in use "+when+" (MiB)", how.name, numberAfter("go_memstats_heap_inuse_bytes", metrics)/(1<<20))
		}
		sample("before")
		ended, end := context.WithCancel(ctx)
		for range 4 {
			s.stall(ended)
		}
		time.Sleep(5 * time.Second)
		sample("after 5 s")
		for more := during(time.Minute); more(); time.Sleep(time.Second) {
			s.loop(true)
		}
		sample("after a minute")
		end()
		s.stop()
	}
}

func (s *subject) stall(ended context.Context) {
	stalled := new(atomic.Bool)
	conn := must(grpc.NewClient("passthrough:provider", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			conn, err := net.Dial("unix", strings.TrimPrefix(s.address, "unix://"))
			return stalling{conn, stalled, ended}, err
		})))
	context.AfterFunc(ended, func() { conn.Close() })
	client := pb.NewCloudProviderClient(conn)
	must(client.GPULabel(ended, &pb.GPULabelRequest{}))
	stalled.Store(true)
	for range 256 {
		go client.NodeGroupNodes(ended, &pb.NodeGroupNodesRequest{Id: groupName(0)}) //nolint:errcheck // It is never answered.
	}
}
