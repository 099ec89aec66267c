package main

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/spf13/cobra"

	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/server"
	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
)

const demoGuide = `Serving a simulated AWS account with four groups: general has three nodes,
batch and gpu are empty, and spot has no capacity. In another terminal, try:

  rpc() { grpcurl -plaintext -d "$2" %s %s/$1; }
  rpc NodeGroups '{}'
  rpc NodeGroupIncreaseSize '{"id":"batch","delta":2}'
  rpc NodeGroupNodes '{"id":"batch"}'
  rpc NodeGroupIncreaseSize '{"id":"spot","delta":1}'
  sleep 3; rpc NodeGroupNodes '{"id":"spot"}'

provider-server status shows what this server knows.
The commands groups, explain, check, compare and tags take --demo. Ctrl-C stops the server.

`

func demoCommand() *cobra.Command {
	flags := serving{simulated: true}
	cmd := &cobra.Command{
		Use: "demo", Short: "Serve a simulated AWS account; needs no credentials or network", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			simulated, err := awssim.Demo().Listen()
			if err != nil {
				return err
			}
			defer simulated.Close()
			flags.defaultToDemo()
			return flags.serve(cmd, func(context.Context) (aws.Config, error) { return simulated.Config(), nil }, func(on server.Listeners) {
				fmt.Fprintf(cmd.OutOrStdout(), demoGuide, server.Target(on.RPCs[0].Addr()), pb.CloudProvider_ServiceDesc.ServiceName)
			})
		},
	}
	flags.register(cmd.Flags(), "console")
	return cmd
}
