package main

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

const (
	// prefix starts the name of all that is created, and is the key of the tag
	// that names its run. Nothing is swept up unless it has both.
	prefix = "asg-provider-acceptance"
	// groupTag tells a run's groups apart, so that each server manages one.
	groupTag = prefix + "/group"

	imageName = "al2023-ami-minimal-2*-x86_64"
	// userData gives the provider a label to read. Outside EKS's images it does nothing.
	userData = `apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  kubelet:
    flags: ["--node-labels=` + nodeLabel + `=true"]
`
	nodeLabel = "acceptance"
)

// account is AWS, through the provider's own client where that has the call.
type account struct {
	*awsapi.Client
	scaling *autoscaling.Client
	ec2     *ec2.Client
	sts     *sts.Client
	config  aws.Config
}

func newClient(cfg aws.Config) *awsapi.Client {
	return awsapi.New(cfg, zap.NewNop(), prometheus.NewRegistry())
}

// openAccount refuses credentials that belong to any account but the one named.
func openAccount(ctx context.Context, cfg aws.Config, id string) (*account, error) {
	original := cfg
	// Removal must outlast throttling, which would drain the SDK's retry quota.
	cfg.Retryer = func() aws.Retryer {
		return retry.NewStandard(func(o *retry.StandardOptions) { o.MaxAttempts, o.RateLimiter = 6, ratelimit.None })
	}
	a := &account{newClient(original), autoscaling.NewFromConfig(cfg), ec2.NewFromConfig(cfg), sts.NewFromConfig(cfg), original}
	caller, err := a.sts.GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return nil, fmt.Errorf("cannot tell whose credentials these are: %s", awsapi.Describe(err))
	}
	if aws.ToString(caller.Account) != id {
		return nil, errors.New("the credentials belong to another account than ACCOUNT: see aws sts get-caller-identity")
	}
	return a, nil
}

func (a *account) newestImage(ctx context.Context) (string, error) {
	out, err := a.ec2.DescribeImages(ctx, &ec2.DescribeImagesInput{Owners: []string{"amazon"}, Filters: []ec2types.Filter{{Name: new("name"), Values: []string{imageName}}}})
	if err != nil {
		return "", errors.New(awsapi.Describe(err))
	}
	var id, newest string
	for _, image := range out.Images {
		// Names start with the release's date.
		name := aws.ToString(image.Name)
		if matches, _ := path.Match(imageName, name); matches && name > newest {
			id, newest = aws.ToString(image.ImageId), name
		}
	}
	if id == "" {
		return "", fmt.Errorf("no image of Amazon's is named %s: set AMI to any x86-64 Linux image", imageName)
	}
	return id, nil
}

// create makes an empty group and its launch template, both with the given name.
// The group lacks the tags by which a cluster's autoscaler would find it.
func (s *suite) create(ctx context.Context, name string, maximum int, instanceProfile string) error {
	var profile *ec2types.LaunchTemplateIamInstanceProfileSpecificationRequest
	if instanceProfile != "" {
		profile = &ec2types.LaunchTemplateIamInstanceProfileSpecificationRequest{Name: &instanceProfile}
	}
	tags := []ec2types.Tag{{Key: new(prefix), Value: &s.name}}
	_, err := s.ec2.CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{
		LaunchTemplateName: &name,
		TagSpecifications:  []ec2types.TagSpecification{{ResourceType: ec2types.ResourceTypeLaunchTemplate, Tags: tags}},
		LaunchTemplateData: &ec2types.RequestLaunchTemplateData{
			ImageId: &s.image, InstanceType: ec2types.InstanceType(s.instanceType), IamInstanceProfile: profile,
			UserData: new(base64.StdEncoding.EncodeToString([]byte(userData))),
			// Neither CPU credits nor a public address may add to the stated cost.
			CreditSpecification: &ec2types.CreditSpecificationRequest{CpuCredits: new("standard")},
			NetworkInterfaces: []ec2types.LaunchTemplateInstanceNetworkInterfaceSpecificationRequest{
				{DeviceIndex: new(int32(0)), AssociatePublicIpAddress: new(false), DeleteOnTermination: new(true)},
			},
			MetadataOptions: &ec2types.LaunchTemplateInstanceMetadataOptionsRequest{HttpTokens: ec2types.LaunchTemplateHttpTokensStateRequired},
		},
	})
	if err != nil {
		return err
	}
	tag := func(key, value string, propagate bool) astypes.Tag {
		return astypes.Tag{Key: &key, Value: &value, PropagateAtLaunch: &propagate}
	}
	_, err = s.scaling.CreateAutoScalingGroup(ctx, &autoscaling.CreateAutoScalingGroupInput{
		AutoScalingGroupName: &name, MinSize: new(int32(0)), DesiredCapacity: new(int32(0)), MaxSize: new(int32(maximum)),
		LaunchTemplate:    &astypes.LaunchTemplateSpecification{LaunchTemplateName: &name, Version: new(awsapi.VersionLatest)},
		VPCZoneIdentifier: new(strings.Join(s.subnets, ",")),
		Tags:              []astypes.Tag{tag(prefix, s.name, true), tag(groupTag, name, false), tag("k8s.io/cluster-autoscaler/"+s.name, "owned", false)},
	})
	return err
}

// breakTemplate makes a group's launches fail. AWS validates a template when a
// group is given it, but not when $Latest moves.
func (a *account) breakTemplate(ctx context.Context, name string) error {
	_, err := a.ec2.CreateLaunchTemplateVersion(ctx, &ec2.CreateLaunchTemplateVersionInput{
		LaunchTemplateName: &name, SourceVersion: new("1"), LaunchTemplateData: &ec2types.RequestLaunchTemplateData{KeyName: new(name + "-absent")},
	})
	return err
}
