package awsapi_test

import (
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/aws/aws-sdk-go-v2/aws"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
)

// page is laid out as AWS does it and the simulator does not: indented, in a
// namespace, with empty elements, and with a name that follows the instances. It
// also has a list that this SDK does not know, whose members name groups.
const page = `<?xml version="1.0" encoding="UTF-8"?>
<DescribeAutoScalingGroupsResponse xmlns="http://autoscaling.amazonaws.com/doc/2011-01-01/">
  <DescribeAutoScalingGroupsResult>
    <AutoScalingGroups>
      <member>
        <Instances>
          <member>
            <LaunchTemplate><Version>1</Version><InstanceType>not.this</InstanceType></LaunchTemplate>
            <LifecycleState>Pending:Wait</LifecycleState>
            <InstanceId>i-1</InstanceId>
            <InstanceType>m5.large</InstanceType>
            <ProtectedFromScaleIn>true</ProtectedFromScaleIn>
            <AvailabilityZone>us-east-1a</AvailabilityZone>
            <WeightedCapacity>2</WeightedCapacity>
          </member>
          <member><InstanceId>i-2</InstanceId><InstanceType/><ProtectedFromScaleIn>false</ProtectedFromScaleIn></member>
        </Instances>
        <AutoScalingGroupName>a &amp; b</AutoScalingGroupName>
        <Tags><member><Key>Instances</Key><Value>&lt;Instances>&#xA;&#xD;	"é" </Value></member></Tags>
      </member>
      <member><AutoScalingGroupName>empty</AutoScalingGroupName><Instances/></member>
    </AutoScalingGroups>
    <Unknown><member><AutoScalingGroupName>a &amp; b</AutoScalingGroupName></member></Unknown>
  </DescribeAutoScalingGroupsResult>
  <ResponseMetadata><RequestId>1</RequestId></ResponseMetadata>
</DescribeAutoScalingGroupsResponse>`

type fixedReply string

func (f fixedReply) Do(request *http.Request) (*http.Response, error) {
	return inTurn(http.StatusOK, strings.NewReader(string(f))).Do(request)
}

// inTurn answers each request with the next of the bodies.
func inTurn(status int, bodies ...io.Reader) aws.HTTPClient {
	return smithyhttp.ClientDoFunc(func(*http.Request) (*http.Response, error) {
		body := bodies[0]
		bodies = bodies[1:]
		return &http.Response{StatusCode: status, Body: io.NopCloser(body)}, nil
	})
}

func clientOf(server aws.HTTPClient) *awsapi.Client {
	config := simtest.Config(awssim.New())
	config.HTTPClient = server
	return awsapi.New(config, zap.NewNop(), prometheus.NewRegistry())
}

func TestAPageIsReadAsAWSLaysItOut(t *testing.T) {
	want := []*awsapi.Group{
		{Name: "a & b", Tags: map[string]string{"Instances": "<Instances>\n\r\t\"é\" "}, Instances: []awsapi.Instance{
			{ID: "i-1", Zone: "us-east-1a", Type: "m5.large", State: "Pending:Wait", Protected: true, Weight: 2, Template: awsapi.TemplateRef{Version: "1"}}, {ID: "i-2"},
		}},
		{Name: "empty", Tags: map[string]string{}, Instances: []awsapi.Instance{}},
	}
	unfinished, _, _ := strings.Cut(page, "</Instances>")
	reset := io.MultiReader(strings.NewReader(unfinished), iotest.ErrReader(syscall.ECONNRESET))
	for name, server := range map[string]aws.HTTPClient{
		"at once":                  fixedReply(page),
		"on a retry":               inTurn(http.StatusOK, reset, strings.NewReader(page)),
		"with a status beyond 200": inTurn(http.StatusNonAuthoritativeInfo, strings.NewReader(page)),
	} {
		t.Run(name, func(t *testing.T) {
			got, err := clientOf(server).GroupsTagged(t.Context(), nil)
			if diff := cmp.Diff(want, got); err != nil || diff != "" {
				t.Errorf("%v\n%s", err, diff)
			}
		})
	}
}

func TestABrokenPageIsNeverAShorterListing(t *testing.T) {
	broken := []string{"</a>", strings.Replace(page, "</LifecycleState>", "", 1)}
	for end := range len(page) {
		broken = append(broken, page[:end])
	}
	for _, reply := range broken {
		if groups, err := clientOf(fixedReply(reply)).GroupsTagged(t.Context(), nil); err == nil && (len(groups) != 2 || len(groups[0].Instances) != 2) {
			t.Fatalf("read %d groups from %q", len(groups), reply)
		}
	}
}

func TestAnAccountMayHaveNoGroups(t *testing.T) {
	for _, list := range []string{"<AutoScalingGroups/>", "<AutoScalingGroups>\n</AutoScalingGroups>"} {
		reply := "<R><DescribeAutoScalingGroupsResult>" + list + "</DescribeAutoScalingGroupsResult></R>"
		if groups, err := clientOf(fixedReply(reply)).GroupsTagged(t.Context(), nil); err != nil || len(groups) > 0 {
			t.Errorf("read %d groups from %s: %v", len(groups), list, err)
		}
	}
}
