package inspect

import (
	"context"
	"slices"
	"time"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/move"
	"github.com/asgprovider/asg-provider/internal/outdated"
)

func (s *Survey) checkMoves() (findings []Finding) {
	for _, route := range move.Routes(s.NodeGroups, s.Templates, time.Now()) {
		severity, consequence := Warning, "no pods are moved there"
		if route.Blocked() {
			severity, consequence = Error, "no move or replacement starts"
		}
		for _, problem := range route.Problems {
			findings = append(findings, Finding{severity, problem.Code, route.Source, problem.Message, consequence, problem.Fix})
		}
	}
	return findings
}

var rightToMove = right{Error, "cannot-move", "no move or replacement starts, since tag " + move.RecordTag + " cannot be written", []string{"autoscaling:CreateOrUpdateTags", "autoscaling:DeleteTags"}}

func (s *Survey) checkMoveRights(ctx context.Context, role string) ([]Finding, error) {
	sources := slices.DeleteFunc(slices.Clone(s.Discovery.Groups), func(g *awsapi.Group) bool {
		settings, err := move.ReadSettings(g.EffectiveTags())
		replacement, _ := outdated.ReadSettings(g)
		return err != nil || settings.Pattern == nil && !replacement.OptsIn()
	})
	refused := s.Cloud.Refusals(ctx, role, sources, rightToMove.actions, move.RecordTag)
	for _, refusal := range refused {
		if refusal.Err != nil {
			return nil, refusal.Err
		}
	}
	return rightToMove.findings(role, sources, refused), nil
}
