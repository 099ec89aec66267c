package main

import (
	"errors"
	"fmt"
	"strings"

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
	var podFile string
	cmd := &cobra.Command{
		Use: "explain [GROUP]", Short: "Show a group's next node and where each value comes from, or where a pod fits", Args: cobra.MaximumNArgs(1),
		Example: "  provider-server explain --demo batch\n  kubectl get pod web-0 -o yaml | provider-server explain --demo --pod -",
		RunE: func(cmd *cobra.Command, args []string) error {
			group := strings.TrimSpace(strings.Join(args, ""))
			if group != "" && q.isEmpty() {
				q.include(group)
			}
			if group == "" && podFile == "" {
				return errors.New("nothing to explain: name a group, or pass --pod FILE")
			}
			if podFile == "" {
				return q.answer(cmd, group, func(s *inspect.Survey) (inspect.Report, error) { return s.Explain() })
			}
			workloads, err := readFile(cmd, podFile, inspect.ReadWorkloads)
			if err != nil {
				return err
			}
			return q.answer(cmd, group, func(s *inspect.Survey) (inspect.Report, error) {
				if len(s.NodeGroups) == 0 {
					return nil, errors.New("no group is managed: run provider-server check with the same flags")
				}
				return s.Fit(workloads), nil
			})
		},
	}
	q.register(cmd)
	cmd.Flags().StringVar(&podFile, "pod", "", "try the pods and workloads in this YAML or JSON `file`; - is standard input")
	return cmd
}

func checkCommand() *cobra.Command {
	var q inquiry
	var prioritiesFile string
	cmd := &cobra.Command{
		Use: "check", Short: "Find what will keep the groups from scaling well; exits 1 on errors", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			var priorities inspect.Priorities
			if prioritiesFile != "" {
				if priorities, err = readFile(cmd, prioritiesFile, inspect.ReadPriorities); err != nil {
					return err
				}
			}
			var report inspect.CheckReport
			err = q.answer(cmd, "", func(s *inspect.Survey) (inspect.Report, error) {
				report = s.Check(cmd.Context(), priorities)
				return report, nil
			})
			if awsapi.KindOf(err) == awsapi.Denied {
				report = inspect.CheckDenied(err)
				err = q.print(cmd.OutOrStdout(), report)
			}
			if err == nil && report.Errors() > 0 {
				return fmt.Errorf("the check failed; errors: %d", report.Errors())
			}
			return err
		},
	}
	q.register(cmd)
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
				return list, err
			})
		},
	}
	q.register(cmd, "terraform")
	cmd.Flags().BoolVar(&apply, "apply", false, "add the missing tags to the group; those it has are left alone")
	return cmd
}
