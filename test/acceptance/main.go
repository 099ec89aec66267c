// Command acceptance tries the provider, and what it assumes, on an AWS account.
// It creates a few small groups of its own and removes them again. See
// docs/acceptance.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
)

// options is the command line.
type options struct {
	account, region     string
	subnets             []string
	instanceType, image string
	role, policy        string
	profile             string
	server              string
	experiments         []experiment
	clean               bool
	run                 string
}

// loader reads the credentials and endpoints for a Region.
type loader func(ctx context.Context, region string) (aws.Config, error)

func main() {
	// No signal, however often it is sent, may cut the removal short. Ctrl-C also
	// ends whatever reads our output, and writing to that must not end us.
	signal.Ignore(syscall.SIGPIPE)
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	os.Exit(run(ctx, os.Args[1:], os.Stdout, func(ctx context.Context, region string) (aws.Config, error) {
		return config.LoadDefaultConfig(ctx, config.WithRegion(region))
	}))
}

func run(ctx context.Context, args []string, stdout io.Writer, load loader) (exitCode int) {
	out := &printer{out: stdout}
	if err := execute(ctx, args, out, load); err != nil {
		out.printf("FAILED: %v\n", err)
		return 1
	}
	return 0
}

func execute(ctx context.Context, args []string, out *printer, load loader) error {
	o, err := parseOptions(args)
	if err != nil {
		return err
	}
	cfg, err := load(ctx, o.region)
	if err != nil {
		return err
	}
	a, err := openAccount(ctx, cfg, o.account)
	if err != nil {
		return err
	}
	if o.clean {
		return a.sweep(ctx, o.run, out)
	}
	s, err := prepare(ctx, o, a, out)
	if err != nil {
		return err
	}
	return s.run(ctx)
}

func parseOptions(args []string) (o options, err error) {
	var subnets, only string
	var usage strings.Builder
	flags := flag.NewFlagSet("acceptance", flag.ContinueOnError)
	flags.SetOutput(&usage)
	flags.StringVar(&o.account, "account", "", "the `id` of the account that the credentials must belong to")
	flags.StringVar(&o.region, "region", "", "the Region to work in")
	flags.StringVar(&subnets, "subnets", "", "the `ids` of subnets to launch into, with commas between")
	flags.StringVar(&o.instanceType, "type", "", "t3.nano, the default, or t3.micro")
	flags.StringVar(&o.image, "image", "", "an x86-64 image `id`; by default, the newest Amazon Linux 2023")
	flags.StringVar(&o.role, "role", "", "run the server as the role with this `ARN`, limited to -policy")
	flags.StringVar(&o.profile, "profile", "", "the `name` of an instance profile, for the pass-role experiment")
	flags.StringVar(&o.policy, "policy", "deploy/iam/full.json", "the server's policy `file`")
	flags.StringVar(&o.server, "server", "bin/provider-server", "the `path` of the server")
	flags.StringVar(&only, "only", "", "run only the experiments with these `names`, with commas between")
	flags.BoolVar(&o.clean, "clean", false, "remove what runs have left, and test nothing")
	flags.StringVar(&o.run, "run", "", "with -clean, remove only what the run with this `name` has left")
	if err := flags.Parse(args); err != nil || flags.NArg() > 0 {
		return o, fmt.Errorf("cannot read the arguments %q\n%s", args, &usage)
	}
	for _, word := range []*string{&o.region, &o.instanceType, &o.image, &o.run} {
		*word = strings.ToLower(strings.TrimSpace(*word))
	}
	// The console shows an account id with hyphens.
	o.account, o.role, o.subnets = strings.ReplaceAll(strings.TrimSpace(o.account), "-", ""), strings.TrimSpace(o.role), words(subnets)
	switch {
	case !regexp.MustCompile(`^\d{12}$`).MatchString(o.account):
		return o, errors.New("set ACCOUNT to the 12 digits of the AWS account to work in")
	case o.region == "":
		return o, errors.New("set REGION, such as REGION=us-east-1")
	case len(o.subnets) == 0 && !o.clean:
		return o, errors.New("set SUBNETS to one or more subnet ids, with commas between")
	case o.instanceType != "" && !slices.Contains(instanceTypes, o.instanceType):
		return o, fmt.Errorf("INSTANCE_TYPE must be %s, for which the stated cost holds", strings.Join(instanceTypes, " or "))
	}
	// Of an ARN, the name is the last part.
	o.profile = strings.TrimSpace(o.profile[strings.LastIndex(o.profile, "/")+1:])
	if o.experiments, err = chooseExperiments(words(only)); err != nil || o.canTryPassRole() {
		return o, err
	}
	if slices.Contains(words(only), passRoleName) || o.profile != "" {
		return o, errors.New(passRoleName + " needs both ROLE and INSTANCE_PROFILE")
	}
	o.experiments = slices.DeleteFunc(o.experiments, func(e experiment) bool { return e.name == passRoleName })
	return o, nil
}

func (o options) canTryPassRole() bool {
	return o.role != "" && o.profile != ""
}

func words(list string) []string {
	return slices.Compact(slices.Sorted(strings.FieldsSeq(strings.ToLower(strings.ReplaceAll(list, ",", " ")))))
}
