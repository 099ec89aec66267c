package server

import (
	"context"

	"google.golang.org/grpc/stats"

	"github.com/asgprovider/asg-provider/internal/asg"
)

// connections tells clients' connections apart, and hears when each closes. Addresses
// would not do: all clients of a socket have the same.
type connections struct{}

type connectionKey struct{}

func connectionOf(ctx context.Context) *asg.Connection {
	connection, _ := ctx.Value(connectionKey{}).(*asg.Connection)
	return connection
}

func (connections) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context {
	return context.WithValue(ctx, connectionKey{}, &asg.Connection{})
}

func (connections) HandleConn(ctx context.Context, event stats.ConnStats) {
	if _, ended := event.(*stats.ConnEnd); ended {
		connectionOf(ctx).Close()
	}
}

func (connections) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context { return ctx }

func (connections) HandleRPC(context.Context, stats.RPCStats) {}
