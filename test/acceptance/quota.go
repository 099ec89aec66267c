package main

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

const (
	// instanceVCPUs holds for each of instanceTypes.
	instanceVCPUs = 2
	// newAccountVCPUs is the quota that AWS gives a new account.
	newAccountVCPUs = 5
)

// fitQuota chooses how many instances run at once. A launch that the quota
// refused would look like a fault of the provider's.
func (s *suite) fitQuota(ctx context.Context) error {
	code := awsapi.VCPUQuotaCode(s.instanceType, awsapi.OnDemand)
	quotas, err := s.VCPUQuotas(ctx, []string{code})
	quota, known := quotas[code]
	used := 0
	if known {
		used, err = s.vCPUsInUse(ctx, code)
	}
	if !known || err != nil {
		reason := "the account has no value for it"
		if err != nil {
			reason = awsapi.Describe(err)
		}
		s.atOnce = newAccountVCPUs / instanceVCPUs
		s.quotaNote = fmt.Sprintf("The vCPU quota is unknown (%s), so a new account's is assumed.", reason)
		return nil
	}
	s.atOnce = min(maxInstances, (quota.VCPUs-used)/instanceVCPUs)
	s.quotaNote = fmt.Sprintf("The On-Demand quota is %d vCPUs, of which %d are in use.", quota.VCPUs, used)
	for _, e := range s.experiments {
		if e.instances > max(0, s.atOnce) {
			return fmt.Errorf("nothing was created: %s needs %d vCPUs, and the On-Demand quota %s has %d of %d free; raise it, or choose another REGION",
				e.name, e.instances*instanceVCPUs, code, max(0, quota.VCPUs-used), quota.VCPUs)
		}
	}
	s.atOnce = max(1, s.atOnce)
	return nil
}

func (a *account) vCPUsInUse(ctx context.Context, code string) (used int, err error) {
	running := ec2types.Filter{Name: new("instance-state-name"), Values: []string{"pending", "running"}}
	for pages := ec2.NewDescribeInstancesPaginator(a.ec2, &ec2.DescribeInstancesInput{Filters: []ec2types.Filter{running}, MaxResults: new(int32(1000))}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return 0, err
		}
		for _, reservation := range page.Reservations {
			for _, instance := range reservation.Instances {
				onDemand := instance.InstanceLifecycle == ""
				if cpu := instance.CpuOptions; cpu != nil && onDemand && awsapi.VCPUQuotaCode(string(instance.InstanceType), awsapi.OnDemand) == code {
					used += int(aws.ToInt32(cpu.CoreCount) * aws.ToInt32(cpu.ThreadsPerCore))
				}
			}
		}
	}
	return used, nil
}
