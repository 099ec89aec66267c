//go:build peer

// Package peer_test runs upstream's gRPC server, which wraps the in-tree AWS
// provider, beside ours on one simulated account. Run it with `make peer`.
package peer_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/durationpb"
	corev1 "k8s.io/api/core/v1"

	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/inspect"
	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
	"github.com/asgprovider/asg-provider/test/process"
)

const groups, podsPerGroup = 200, 300

// The in-tree provider wants both tags, and ours either.
var discovery = []string{"--node-group-auto-discovery=" + simtest.Discovery, "--node-group-auto-discovery=asg:tag=" + secondTag, "--nodes=1:3:g000"}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// served is what a server says of a group. node is nil without a template.
type served struct {
	offer inspect.Offer
	node  *corev1.Node
}

// ask starts a server and reads all that it offers.
func ask(t *testing.T, env []string, program string, args ...string) map[string]served {
	address := process.FreeAddress(t)
	server := process.Start(t, env, program, slices.Concat(args, discovery, []string{"--address=" + address})...)
	defer server.Kill()
	conn := must(grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()
	client := pb.NewCloudProviderClient(conn)
	server.WaitUntil(t, func() error {
		_, err := client.Refresh(t.Context(), &pb.RefreshRequest{})
		return err
	})
	all := map[string]served{}
	for _, group := range must(client.NodeGroups(t.Context(), &pb.NodeGroupsRequest{})).GetNodeGroups() {
		s := served{offer: inspect.Offer{Min: int(group.GetMinSize()), Max: int(group.GetMaxSize()), Options: optionsOf(t, client, group.GetId())}}
		if reply, err := client.NodeGroupTemplateNodeInfo(t.Context(), &pb.NodeGroupTemplateNodeInfoRequest{Id: group.GetId()}); err == nil {
			s.node = &corev1.Node{}
			must(0, s.node.Unmarshal(reply.GetNodeBytes()))
			delete(s.node.Labels, corev1.LabelHostname)
			s.offer.Labels, s.offer.Taints, s.offer.Allocatable = s.node.Labels, s.node.Spec.Taints, s.node.Status.Allocatable
		}
		all[group.GetId()] = s
	}
	return all
}

// optionsOf sends defaults of zero, so that any other value is a tag's.
func optionsOf(t *testing.T, client pb.CloudProviderClient, id string) map[string]string {
	defaults := &pb.NodeGroupAutoscalingOptions{ScaleDownUnneededDuration: durationpb.New(0), ScaleDownUnreadyDuration: durationpb.New(0), MaxNodeProvisionDuration: durationpb.New(0)}
	reply := must(client.NodeGroupGetOptions(t.Context(), &pb.NodeGroupAutoscalingOptionsRequest{Id: id, Defaults: defaults})).GetNodeGroupAutoscalingOptions()
	options := map[string]string{}
	if unneeded := reply.GetScaleDownUnneededDuration().AsDuration(); unneeded != 0 {
		options["scaledownunneededtime"] = unneeded.String()
	}
	if threshold := reply.GetScaleDownUtilizationThreshold(); threshold != 0 {
		options["scaledownutilizationthreshold"] = fmt.Sprint(threshold)
	}
	return options
}

func TestAgainstTheInTreeProvider(t *testing.T) {
	peer := os.Getenv("PEER")
	if !filepath.IsAbs(peer) {
		t.Fatal("set PEER to the absolute path of upstream's example server; see docs/benchmarks.md")
	}
	r, sim := rand.New(rand.NewPCG(1, 2)), awssim.New()
	var fleet []member
	for i := range groups {
		fleet = append(fleet, addMember(r, sim, fmt.Sprintf("g%03d", i)))
	}
	account := must(sim.Listen())
	defer account.Close()
	config := filepath.Join(t.TempDir(), "cloud.conf")
	must(0, os.WriteFile(config, []byte(account.InTreeCloudConfig()), 0o600))
	// The closed port stops a call to any other host.
	env, binary := append(account.Environ(), "HTTPS_PROXY=http://127.0.0.1:9"), process.BuildProvider(t)

	theirs := ask(t, env, peer, "--cloud-provider=aws", "--cloud-config="+config)
	ours := ask(t, env, binary, "--metrics-address=")
	command := exec.CommandContext(t.Context(), binary, append([]string{"compare", "--output=json"}, discovery...)...)
	command.Env = append(os.Environ(), env...)
	output, _ := command.Output() // It exits 1 on risks.
	var report inspect.Comparison
	must(0, json.Unmarshal(output, &report))

	t.Run("a pod that wakes a group in-tree, and can run on all its types, wakes it here", func(t *testing.T) {
		covered := map[string]int{}
		for _, m := range fleet {
			nodes := m.realNodes()
			for range podsPerGroup {
				p := randomPod(r, nodes)
				if !p.fits(theirs[m.name].node, 1) || slices.ContainsFunc(nodes, func(n *corev1.Node) bool { return !p.fits(n, memoryMargin) }) {
					continue
				}
				if covered[m.shape]++; !p.fits(ours[m.name].node, 1) {
					t.Errorf("%+v does not wake for %v %v %s\nours: %s", m, p.terms, p.tolerations, must(json.Marshal(p.requests)), must(json.Marshal(ours[m.name].offer)))
					break
				}
			}
		}
		t.Logf("of %d pods, the rule covered, by kind of group: %v", groups*podsPerGroup, covered)
		for _, m := range fleet {
			if covered[m.shape] < podsPerGroup {
				t.Fatalf("too few pods were tried on %s", m.shape)
			}
		}
	})

	t.Run("compare reports what each server serves", func(t *testing.T) {
		options := []cmp.Option{cmpopts.EquateEmpty(), cmpopts.IgnoreFields(inspect.Offer{}, "NoTemplate")}
		check := func(name, side string, reported *inspect.Offer, servers map[string]served) {
			var want *inspect.Offer
			if s, managed := servers[name]; managed {
				want = &s.offer
			}
			if diff := cmp.Diff(want, reported, options...); diff != "" {
				t.Errorf("%s, %s (-served +reported):\n%s", name, side, diff)
			}
		}
		for _, group := range report.Groups {
			check(group.Name, "in-tree", group.InTree, theirs)
			check(group.Name, "here", group.Here, ours)
		}
		t.Logf("%d groups, of which in-tree manages %d; %d risks", len(report.Groups), len(theirs), len(report.Risks))
		if len(report.Groups) != groups || command.ProcessState.ExitCode() != min(1, len(report.Risks)) {
			t.Errorf("%d groups, exit code %d", len(report.Groups), command.ProcessState.ExitCode())
		}
	})

	t.Run("without a risk, only overhead keeps a pod from waking a group", func(t *testing.T) {
		tried := 0
		for name, their := range theirs {
			if their.node == nil || slices.ContainsFunc(report.Risks, func(d inspect.Difference) bool { return d.Group == name }) {
				continue
			}
			for range podsPerGroup {
				p := randomPod(r, []*corev1.Node{their.node})
				// Overhead takes up to a quarter of memory, a little CPU, and most pod slots.
				delete(p.requests, corev1.ResourcePods)
				if p.requests.Cpu().Cmp(*their.node.Status.Allocatable.Cpu()) == 0 {
					delete(p.requests, corev1.ResourceCPU)
				}
				if !p.fits(their.node, 0.75) {
					continue
				}
				if tried++; !p.fits(ours[name].node, 1) {
					t.Errorf("%s has no risk, but does not wake for %v %s", name, p.terms, must(json.Marshal(p.requests)))
					break
				}
			}
		}
		if t.Logf("%d pods", tried); tried < podsPerGroup {
			t.Error("too few pods were tried")
		}
	})
}
