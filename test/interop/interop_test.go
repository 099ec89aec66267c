//go:build interop

// Package interop_test drives the built binary with grpcurl against moto, an
// AWS simulator that owes nothing to ours. Run it with `make interop`.
package interop_test

import (
	"encoding/base64"
	"encoding/json"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/test/process"
)

const service = "clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// startMoto makes three groups, one for each way to say what to launch.
func startMoto(t *testing.T) (*awssim.Server, *autoscaling.Client) {
	address := process.FreeAddress(t)
	host, port, _ := net.SplitHostPort(address)
	moto := &awssim.Server{URL: "http://" + address}
	process.Start(t, moto.Environ(), "moto_server", "-H", host, "-p", port).WaitForPage(t, address, "/moto-api/")

	ctx, machines, groups := t.Context(), ec2.NewFromConfig(moto.Config()), autoscaling.NewFromConfig(moto.Config())
	image := must(machines.DescribeImages(ctx, &ec2.DescribeImagesInput{Filters: []ec2types.Filter{{Name: new("name"), Values: []string{"amzn*"}}}})).Images[0].ImageId
	userData := new(base64.StdEncoding.EncodeToString(awssim.NodeConfig("--node-labels=team=search", "--register-with-taints=team=search:NoSchedule")))
	must(machines.CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{LaunchTemplateName: new("workers"), LaunchTemplateData: &ec2types.RequestLaunchTemplateData{
		ImageId: image, InstanceType: "g4dn.xlarge", UserData: userData,
	}}))
	must(groups.CreateLaunchConfiguration(ctx, &autoscaling.CreateLaunchConfigurationInput{
		LaunchConfigurationName: new("old"), ImageId: image, InstanceType: new("t3.medium"), UserData: userData,
	}))
	template := &astypes.LaunchTemplateSpecification{LaunchTemplateName: new("workers"), Version: new("$Latest")}
	for name, in := range map[string]*autoscaling.CreateAutoScalingGroupInput{
		"templated": {LaunchTemplate: template}, "configured": {LaunchConfigurationName: new("old")},
		"mixed": {MixedInstancesPolicy: &astypes.MixedInstancesPolicy{LaunchTemplate: &astypes.LaunchTemplate{
			LaunchTemplateSpecification: template, Overrides: []astypes.LaunchTemplateOverrides{{InstanceType: new("m5.2xlarge")}, {InstanceType: new("c5.xlarge")}},
		}}},
	} {
		in.AutoScalingGroupName, in.MinSize, in.MaxSize, in.AvailabilityZones = &name, new(int32(0)), new(int32(5)), simtest.Zones()[:1]
		in.Tags = []astypes.Tag{{Key: new(simtest.EnabledTag), Value: new("true"), PropagateAtLaunch: new(false)}}
		must(groups.CreateAutoScalingGroup(ctx, in))
	}
	return moto, groups
}

func TestScalingThroughGrpcurl(t *testing.T) {
	moto, groups := startMoto(t)
	binary, address, metrics := process.BuildProvider(t), process.FreeAddress(t), process.FreeAddress(t)
	const discovery = "--node-group-auto-discovery=" + simtest.Discovery + "=true"
	process.Start(t, moto.Environ(), binary, discovery, "--address="+address, "--metrics-address="+metrics).WaitForPage(t, metrics, "/readyz")

	output := func(want, program string, args ...string) []byte {
		t.Helper()
		command := exec.CommandContext(t.Context(), program, args...)
		command.Env = append(os.Environ(), moto.Environ()...)
		text, err := command.CombinedOutput()
		if !strings.Contains(strings.Join(strings.Fields(string(text)), ""), want) || err != nil && !strings.HasPrefix(want, "Code:") {
			t.Fatalf("%s %q: %v; want %s in:\n%s", program, args, err, want, text)
		}
		return text
	}
	rpc := func(method, request, want string) (reply struct {
		Instances []struct{ ID string }
		NodeBytes []byte
	}) {
		t.Helper()
		_ = json.Unmarshal(output(want, "grpcurl", "-plaintext", "-emit-defaults", "-d", request, address, service+"/"+method), &reply) // A refusal is not JSON.
		return reply
	}
	sized := func(want int) {
		t.Helper()
		group := must(groups.DescribeAutoScalingGroups(t.Context(), &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{"templated"}})).AutoScalingGroups[0]
		if int(*group.DesiredCapacity) != want || len(group.Instances) != want {
			t.Fatalf("moto has desired capacity %d and %d instances, want %d", *group.DesiredCapacity, len(group.Instances), want)
		}
	}

	output(service, "grpcurl", "-plaintext", address, "list")
	output(`"status":"SERVING"`, "grpcurl", "-plaintext", address, "grpc.health.v1.Health/Check")
	rpc("NodeGroups", "{}", `{"id":"mixed","minSize":0,"maxSize":5`)
	for group, want := range map[string]string{"templated": "3920m 29 1", "configured": "1930m 17 0", "mixed": "3920m 58 0"} {
		var node corev1.Node
		must(0, node.Unmarshal(rpc("NodeGroupTemplateNodeInfo", `{"id":"`+group+`"}`, "nodeBytes").NodeBytes))
		has := node.Status.Allocatable
		if got := has.Cpu().String() + " " + has.Pods().String() + " " + has.Name("nvidia.com/gpu", "").String(); got != want || node.Labels["team"] != "search" || len(node.Spec.Taints) != 1 {
			t.Errorf("%s: CPU, pods and GPUs are %s, want %s; labels %v; taints %v", group, got, want, node.Labels, node.Spec.Taints)
		}
	}

	rpc("NodeGroupIncreaseSize", `{"id":"templated","delta":6}`, "Code:FailedPrecondition")
	rpc("NodeGroupIncreaseSize", `{"id":"templated","delta":3}`, "{}")
	sized(3)
	// A write reads the group afresh, which also spares waiting for the watcher.
	rpc("NodeGroupDecreaseTargetSize", `{"id":"templated","delta":-1}`, "{}")
	var nodes []string
	for _, instance := range rpc("NodeGroupNodes", `{"id":"templated"}`, "instanceRunning").Instances {
		nodes = append(nodes, `{"providerID":"`+instance.ID+`"}`)
	}
	rpc("NodeGroupForNode", `{"node":`+nodes[0]+`}`, `"id":"templated"`)
	for range 2 {
		rpc("NodeGroupDeleteNodes", `{"id":"templated","nodes":[`+nodes[0]+`]}`, "{}")
		sized(2)
	}
	// moto has no batch termination.
	rpc("NodeGroupDeleteNodes", `{"id":"templated","nodes":[`+nodes[1]+","+nodes[2]+`]}`, "{}")
	sized(0)
	rpc("NodeGroupTargetSize", `{"id":"templated"}`, `"targetSize":0`)
	rpc("PricingNodePrice", `{"node":{"name":"template-node-for-templated-1"}}`, `"price":0.89`)
	output("m5.2xlarge,c5.xlarge", binary, "groups", discovery)
}
