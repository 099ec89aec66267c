// Command provider-server is an AWS Auto Scaling group provider for the
// Kubernetes Cluster Autoscaler's externalgrpc interface.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/asgprovider/asg-provider/internal/inspect"
)

// version is set by the linker in release builds.
var version string

// gcPercent trades a little CPU for memory: each poll makes several times more
// garbage than the whole state holds. GOGC overrides it.
const gcPercent = 50

// threads is one because the autoscaler makes its calls one after another, and gRPC hands
// each through three goroutines. Waking a second thread for that costs more than the
// answer does. GOMAXPROCS overrides it.
const threads = 1

func main() {
	runtime.MemProfileRate = 0 // Nothing serves the profile, and sampling it takes memory.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(threads)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) (exitCode int) {
	root := rootCommand()
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(stderr, "provider-server: "+inspect.Plain(strings.Join(strings.Fields(err.Error()), " ")))
		return 1
	}
	return 0
}

func rootCommand() *cobra.Command {
	root := serveCommand()
	root.SilenceUsage, root.SilenceErrors, root.Version = true, true, buildVersion()
	root.AddCommand(demoCommand(), statusCommand(), groupsCommand(), explainCommand(), checkCommand(), compareCommand(), tagsCommand(), &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintln(cmd.OutOrStdout(), "provider-server", buildVersion())
		},
	})
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w: see %s --help", err, cmd.CommandPath())
	})
	root.SetGlobalNormalizationFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(strings.ToLower(name), "_", "-"))
	})
	return root
}

func buildVersion() string {
	if info, known := debug.ReadBuildInfo(); version == "" && known && info.Main.Version != "" {
		return info.Main.Version
	}
	return version
}
