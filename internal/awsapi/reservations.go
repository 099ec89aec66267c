package awsapi

import (
	"context"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// Reservation is a capacity reservation or a Capacity Block.
type Reservation struct {
	ID, InstanceType, Zone string
	// State is EC2's word, such as "active", "scheduled" or "expired".
	State string
	Block bool
	// End is zero for a reservation that lasts until it is cancelled.
	Start, End       time.Time
	Available, Total int
}

// Active reports whether instances can launch into the reservation now.
func (r Reservation) Active() bool { return r.State == "active" }

// Ended reports whether the reservation will never be active again.
func (r Reservation) Ended() bool {
	return slices.Contains([]string{"expired", "cancelled", "cancelling", "failed", "payment-failed", "unsupported"}, r.State)
}

// Reservations maps the id of every reservation that the account owns or has
// been lent. EC2 cannot filter by id, and a list of ids fails whole on one that
// is unknown.
func (c *Client) Reservations(ctx context.Context) (map[string]Reservation, error) {
	found := map[string]Reservation{}
	pages := ec2.NewDescribeCapacityReservationsPaginator(c.ec2, &ec2.DescribeCapacityReservationsInput{MaxResults: aws.Int32(1000)})
	err := eachPage(ctx, pages, func(page *ec2.DescribeCapacityReservationsOutput) {
		for _, in := range page.CapacityReservations {
			id := aws.ToString(in.CapacityReservationId)
			found[id] = Reservation{
				ID: id, InstanceType: aws.ToString(in.InstanceType), Zone: aws.ToString(in.AvailabilityZone),
				State: string(in.State), Block: in.ReservationType == ec2types.CapacityReservationTypeCapacityBlock,
				Start: aws.ToTime(in.StartDate), End: aws.ToTime(in.EndDate),
				Available: toInt(in.AvailableInstanceCount), Total: toInt(in.TotalInstanceCount),
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}

// The preferences that override where instances launch. With any other, a group
// follows its launch template, and a template follows its target.
const (
	ReservationsOnly  = "capacity-reservations-only"
	ReservationsFirst = "capacity-reservations-first"
	ReservationsNone  = "none"
)

// ReservationSpec is what a group or a launch template says about reservations.
type ReservationSpec struct {
	Preference string
	// IDs and ResourceGroups are the targets. With neither, any open
	// reservation that matches is used.
	IDs, ResourceGroups []string
}

func (s ReservationSpec) hasTarget() bool { return len(s.IDs)+len(s.ResourceGroups) > 0 }

// ReservationUse is how a group's launches use reservations.
type ReservationUse struct {
	// IDs are the reservations that are named.
	IDs []string
	// Only says that a launch fails unless a reservation has room.
	Only bool
	// Sought says that reservations are named or preferred.
	Sought bool
	// Unnamed says that reservations beyond IDs may serve too: open ones, or
	// those of a resource group.
	Unnamed bool
}

// ReservationUse joins the group's settings with those of its launch template.
func (g *Group) ReservationUse(template ReservationSpec, market Market) ReservationUse {
	own, target := g.Reservation, template
	if own.Preference == ReservationsNone {
		return ReservationUse{}
	}
	if own.hasTarget() {
		target = own
	}
	use := ReservationUse{IDs: target.IDs, Unnamed: len(target.ResourceGroups) > 0 || len(target.IDs) == 0}
	use.Sought = target.hasTarget() || own.Preference == ReservationsFirst || g.Mixed != nil && len(g.Mixed.CapacityTypes) > 0
	switch {
	case own.Preference == ReservationsOnly:
		use.Only = true
	case own.Preference == ReservationsFirst:
	case g.Mixed != nil:
		// The policy chooses the market, and may choose a type that is not reserved.
		use.Only = len(g.Mixed.CapacityTypes) > 0 && !slices.Contains(g.Mixed.CapacityTypes, string(OnDemand))
	default:
		// EC2 falls back to On-Demand from a resource group, but not from an id.
		use.Only = market.IsReserved() || template.Preference == ReservationsOnly || len(template.IDs) > 0
	}
	return use
}

func toGroupReservation(in *types.CapacityReservationSpecification) (spec ReservationSpec) {
	if in == nil {
		return spec
	}
	spec.Preference = intern(string(in.CapacityReservationPreference))
	if target := in.CapacityReservationTarget; target != nil {
		spec.IDs, spec.ResourceGroups = target.CapacityReservationIds, target.CapacityReservationResourceGroupArns
	}
	return spec
}

func toCapacityTypes(segments []types.DistributionSegment) (names []string) {
	for _, segment := range segments {
		for _, name := range segment.TargetCapacityTypes {
			names = append(names, string(name))
		}
	}
	return names
}

func toTemplateReservation(in *ec2types.LaunchTemplateCapacityReservationSpecificationResponse) (spec ReservationSpec) {
	if in == nil {
		return spec
	}
	spec.Preference = intern(string(in.CapacityReservationPreference))
	if target := in.CapacityReservationTarget; target != nil {
		if id := aws.ToString(target.CapacityReservationId); id != "" {
			spec.IDs = []string{id}
		}
		if arn := aws.ToString(target.CapacityReservationResourceGroupArn); arn != "" {
			spec.ResourceGroups = []string{arn}
		}
	}
	return spec
}
