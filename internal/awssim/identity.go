package awssim

import (
	"net/http"
	"slices"
)

// The simulated account, and the role that every caller has.
const (
	Account = "123456789012"
	Role    = "arn:aws:iam::" + Account + ":role/asg-provider-acceptance"

	caller = "arn:aws:sts::" + Account + ":assumed-role/asg-provider-acceptance/session"
)

// identityOperations are those of STS and IAM, which speak as Auto Scaling does.
func (s *Sim) identityOperations() map[string]queryOperation {
	return map[string]queryOperation{
		"GetCallerIdentity":       s.operation("sts:GetCallerIdentity", callerIdentity),
		"AssumeRole":              s.operation("sts:AssumeRole", s.assumeRole),
		"SimulatePrincipalPolicy": s.operation("iam:SimulatePrincipalPolicy", s.simulatePolicy),
	}
}

func callerIdentity(form) (any, error) {
	return struct{ Account, Arn string }{Account, caller}, nil
}

// simulatePolicy answers from Settings.Allowed, which has no conditions.
func (s *Sim) simulatePolicy(f form) (any, error) {
	if f.Get("PolicySourceArn") != Role {
		return nil, &Error{http.StatusNotFound, "NoSuchEntity", "The role cannot be found."}
	}
	type result struct{ EvalActionName, EvalDecision string }
	var reply struct {
		Results []result `xml:"EvaluationResults>member"`
	}
	for _, action := range f.list("ActionNames.member", "") {
		decision := "allowed"
		if s.settings.Allowed != nil && !slices.Contains(s.settings.Allowed, action) {
			decision = "implicitDeny"
		}
		reply.Results = append(reply.Results, result{action, decision})
	}
	return reply, nil
}
