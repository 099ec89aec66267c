package awssim

import (
	"cmp"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// instanceTypeOf is the type that the group's launches get.
func (s *Sim) instanceTypeOf(g *awsapi.Group) string {
	if g.Mixed != nil && len(g.Mixed.Overrides) > 0 {
		return cmp.Or(g.Mixed.Overrides[0].InstanceType, "m5.large")
	}
	return "m5.large"
}
