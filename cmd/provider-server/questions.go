package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/spf13/cobra"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/inspect"
)

func groupsCommand() *cobra.Command {
	var q inquiry
	cmd := &cobra.Command{
		Use: "groups", Short: "List the groups with their sizes, prices and last launch failure", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return q.answer(cmd, "", func(s *inspect.Survey) (inspect.Report, error) { return s.ListGroups(cmd.Context()), nil })
		},
	}
	q.register(cmd)
	return cmd
}

func explainCommand() *cobra.Command {
	var q inquiry
	var pods podChoice
	cmd := &cobra.Command{
		Use: "explain [GROUP]", Short: "Show each group's next node and where its values come from, or where a pod fits; exits 1 if one fits nowhere", Args: cobra.MaximumNArgs(1),
		Example: "  provider-server explain --demo batch\n  provider-server explain --pending\n  provider-server explain --pod default/web-0",
		RunE: func(cmd *cobra.Command, args []string) error {
			group := strings.TrimSpace(strings.Join(args, ""))
			if group != "" && q.isEmpty() {
				q.include(group)
			}
			manifests, err := pods.read(cmd)
			if err != nil {
				return err
			}
			return q.answer(cmd, group, func(s *inspect.Survey) (inspect.Report, error) {
				if len(s.NodeGroups) == 0 {
					return nil, errors.New("no group is managed: run provider-server check with the same flags")
				}
				if s.ApplyCaps(cmd.Context()); manifests == nil {
					return s.Explain(), nil
				}
				return s.Fit(cmd.Context(), manifests), nil
			})
		},
	}
	q.register(cmd)
	pods.register(cmd.Flags())
	return cmd
}

func checkCommand() *cobra.Command {
	var q inquiry
	var prioritiesFile string
	var options inspect.CheckOptions
	var gate inspect.Gate
	cmd := &cobra.Command{
		Use: "check", Short: "Find what will keep the groups from scaling well; exits 1 on errors", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if prioritiesFile != "" {
				if options.Priorities, err = readFile(cmd, prioritiesFile, inspect.ReadPriorities); err != nil {
					return err
				}
			}
			if options.Role = strings.TrimSpace(options.Role); options.Role != "" && !arn.IsARN(options.Role) {
				return fmt.Errorf("--role=%q is not an ARN, such as arn:aws:iam::111122223333:role/asg-provider", options.Role)
			}
			err = q.answer(cmd, "", func(s *inspect.Survey) (inspect.Report, error) {
				return s.Check(cmd.Context(), options).Judge(gate), nil
			})
			if awsapi.KindOf(err) == awsapi.Denied {
				// Nothing was checked, so no --ignore can let this pass.
				return q.conclude(cmd.OutOrStdout(), inspect.CheckDenied(err))
			}
			return err
		},
	}
	q.register(cmd)
	cmd.Flags().BoolVar(&gate.Strict, "strict", false, "exit 1 on warnings too")
	cmd.Flags().StringArrayVar(&gate.Ignore, "ignore", nil, "accept the findings with a code, in every group or one, given as `CODE[:GROUP]`; repeatable")
	cmd.Flags().StringVar(&options.Role, "role", "", "ask IAM whether the role with this `ARN` may write and fence; by default, the caller")
	cmd.Flags().StringVar(&prioritiesFile, "priorities", "", "match the priority expander's ConfigMap, or bare priorities, in this `file`; - is standard input")
	return cmd
}

func tagsCommand() *cobra.Command {
	var q inquiry
	var apply bool
	cmd := &cobra.Command{
		Use: "tags GROUP", Short: "List the discovery and node-template tags that a group should have",
		Example: "  provider-server tags --demo batch -o terraform\n  aws autoscaling create-or-update-tags --tags \"$(provider-server tags workers -o json)\"",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 || strings.TrimSpace(args[0]) == "" {
				return errors.New("name one group: provider-server tags GROUP")
			}
			group := strings.TrimSpace(args[0])
			q.include(group)
			return q.answer(cmd, group, func(s *inspect.Survey) (inspect.Report, error) {
				list, err := s.Tags()
				if err == nil && apply {
					err = s.Apply(cmd.Context(), list)
				}
				for _, doubt := range s.TagDoubts() {
					cmd.PrintErrln("Note: no tag is guessed: " + inspect.Plain(doubt))
				}
				return list, err
			})
		},
	}
	q.register(cmd, "terraform")
	cmd.Flags().BoolVar(&apply, "apply", false, "add the missing tags to the group; those it has are left alone")
	return cmd
}
