package server_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"math"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/emptypb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
)

// raw sends and returns bytes, so that our own .proto cannot vouch for itself.
func raw(w *world, method string, fields ...[]byte) ([]byte, error) {
	var request, reply emptypb.Empty
	request.ProtoReflect().SetUnknown(slices.Concat(fields...))
	err := w.Conn.Invoke(w.Context(), "/clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider/"+method, &request, &reply)
	return reply.ProtoReflect().GetUnknown(), err
}

func nested(number protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
}

func text(number protowire.Number, s string) []byte { return nested(number, []byte(s)) }

func varint(number protowire.Number, n uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), n)
}

func double(number protowire.Number, f float64) []byte {
	return protowire.AppendFixed64(protowire.AppendTag(nil, number, protowire.Fixed64Type), math.Float64bits(f))
}

func encoded(message interface{ Marshal() ([]byte, error) }) []byte {
	data, err := message.Marshal()
	if err != nil {
		panic(err)
	}
	return data
}

func TestTemplatesFillTheOldFieldAndTheNew(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{})
		w.Start()
		reply, err := raw(w, "NodeGroupTemplateNodeInfo", text(1, "g"))
		w.OK(err)
		body, _ := protowire.ConsumeBytes(reply[1:])
		var node corev1.Node
		w.OK(node.Unmarshal(body))
		equal(w, "instance type", node.Labels[corev1.LabelInstanceTypeStable], "m5.large")
		equal(w, "reply", reply, slices.Concat(nested(1, body), nested(2, body)))
	})
}

func TestOptionsInEveryEra(t *testing.T) {
	legacy := func(number protowire.Number, d time.Duration) []byte {
		return nested(number, encoded(&metav1.Duration{Duration: d}))
	}
	thresholds, switches := slices.Concat(double(1, 0.65), double(2, 0.4)), varint(7, 1)
	old := slices.Concat(legacy(3, 10*time.Minute), legacy(4, 0), legacy(5, 15*time.Minute))
	current := slices.Concat(nested(8, varint(1, 600)), nested(9), nested(10, varint(1, 900)))
	for era, defaults := range map[string][][]byte{
		"1.30 to 1.32": {thresholds, old}, "1.33 to 1.34.1": {thresholds, old, switches},
		"1.34.2 on": {thresholds, old, switches, current}, "1.35 on": {thresholds, switches, current},
	} {
		t.Run(era, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.Add(spec{Tags: tags{tag + "autoscaling-options/scaledownunneededtime": "2m"}})
				w.Add(spec{Name: "plain"})
				w.Start()
				reply, err := raw(w, "NodeGroupGetOptions", text(1, "g"), nested(2, defaults...))
				w.OK(err)
				var echoed []byte
				if bytes.Contains(slices.Concat(defaults...), switches) {
					echoed = switches
				}
				equal(w, "reply", reply, nested(1, thresholds, legacy(3, 2*time.Minute), legacy(4, 0), legacy(5, 15*time.Minute),
					echoed, nested(8, varint(1, 120)), nested(9), nested(10, varint(1, 900))))

				reply, err = raw(w, "NodeGroupGetOptions", text(1, "plain"), nested(2, defaults...))
				w.OK(err)
				equal(w, "bytes in the reply without option tags", len(reply), 0)
			})
		})
	}
}

func TestPricesInEveryEra(t *testing.T) {
	at := func(number protowire.Number, seconds int64) []byte {
		return nested(number, encoded(new(metav1.Unix(seconds, 0))))
	}
	pod := encoded(&corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{
		Requests: corev1.ResourceList{"cpu": resource.MustParse("2"), "memory": resource.MustParse("10Gi")},
	}}}}})
	node := nested(1, text(2, "template-node-for-g-1-8271"))
	inWorld(t, func(w *world) {
		w.Add(spec{Name: "g-1"})
		w.Start()
		time.Sleep(time.Second)
		for _, c := range []struct {
			method string
			fields [][]byte
			want   float64
		}{
			{"PricingNodePrice", [][]byte{node, at(2, 100), at(3, 7300)}, 0.192},
			{"PricingNodePrice", [][]byte{node, at(4, 100), at(5, 7300)}, 0.192},
			{"PricingNodePrice", [][]byte{nested(1, nested(3, text(1, corev1.LabelInstanceTypeStable), text(2, "m5.large")))}, 0.096},
			{"PricingPodPrice", [][]byte{nested(1, pod), at(2, 100), at(3, 7300)}, 0.21},
			{"PricingPodPrice", [][]byte{nested(4, pod), at(5, 100), at(6, 7300)}, 0.21},
		} {
			reply, err := raw(w, c.method, c.fields...)
			w.OK(err)
			if got := math.Float64frombits(binary.LittleEndian.Uint64(reply[1:])); math.Abs(got-c.want) > 1e-9 {
				w.Errorf("%s: got %v, want %v", c.method, got, c.want)
			}
		}
		_, err := raw(w, "PricingPodPrice", text(4, "\xff\xff"))
		w.Fails(err, codes.InvalidArgument, "pod_bytes")
		_, err = raw(w, "PricingNodePrice", node, at(4, 7300), at(5, 100))
		w.Fails(err, codes.InvalidArgument, "period")
	})
}

func TestScalingMessagesByTheirBytes(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddLive(awssim.Group{Group: spec{Min: 1, Desired: 1}, FailWith: awssim.MissingImage})
		w.Start()
		exchange := func(method string, want []byte, fields ...[]byte) {
			w.Helper()
			reply, err := raw(w, method, fields...)
			w.OK(err)
			equal(w, method, string(reply), string(want))
		}
		group, instance := nested(1, text(1, "g"), varint(2, 1), varint(3, 20), text(4, "g (1:20)")), w.Instances("g")[0].GetId()
		exchange("NodeGroups", group)
		exchange("NodeGroupForNode", group, nested(1, text(1, instance), text(2, "n"), nested(3, text(1, "k"), text(2, "v")), varint(99, 1)))
		exchange("NodeGroupForNode", nested(1))
		exchange("GPULabel", text(1, "k8s.amazonaws.com/accelerator"))
		exchange("NodeGroupIncreaseSize", nil, varint(1, 3), text(2, "g"))
		exchange("NodeGroupDecreaseTargetSize", nil, varint(1, math.MaxUint64), text(2, "g"))
		time.Sleep(nextPoll)
		exchange("NodeGroupDeleteNodes", nil, nested(1, text(1, w.Slots()[0].GetId())), text(2, "g"))
		exchange("NodeGroupTargetSize", varint(1, 2), text(1, "g"))
		exchange("NodeGroupNodes", slices.Concat(
			nested(1, text(1, instance), nested(2, varint(1, 1))),
			nested(1, text(1, w.Slots()[0].GetId()), nested(2, varint(1, 2), nested(2, text(1, "configuration"), text(2, awssim.MissingImage), varint(3, 99)))),
		), text(1, "g"))
		_, err := raw(w, "NodeGroupForNode", nested(1, []byte{0x0a, 0x7f}))
		w.Fails(err, codes.Internal, "unmarshal")
	})
}

func TestCleanupKeepsServing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{})
		w.Start()
		for range 2 {
			_, err := w.Cleanup(w.Context(), &pb.CleanupRequest{})
			w.OK(err)
		}
		w.OK(w.Increase("g", 1))
		w.Sized(1, 1)
	})
}

func TestAnOversizedRequestIsRefused(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{})
		w.Start()
		w.Fails(w.Increase(strings.Repeat("g", 16<<20), 1), codes.ResourceExhausted, "larger than max")
		w.Sized(0, 0)
	})
}

func TestWithAWSDownAtStartUpItWaitsUnready(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{})
		simtest.Fail(w.Sim, "", awssim.Unavailable())
		w.Start()
		client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return w.Metrics.DialContext(ctx)
		}}}
		health := func() (states []string) {
			for _, path := range []string{"healthz", "readyz"} {
				response, err := client.Get("http://provider/" + path)
				w.OK(err)
				response.Body.Close()
				states = append(states, response.Status[:3])
			}
			reply, err := healthpb.NewHealthClient(w.Conn).Check(w.Context(), &healthpb.HealthCheckRequest{})
			w.OK(err)
			return append(states, reply.GetStatus().String())
		}
		time.Sleep(time.Hour)
		equal(w, "health", health(), []string{"200", "503", "NOT_SERVING"})
		for _, method := range []string{"Refresh", "NodeGroups", "NodeGroupForNode"} {
			_, err := raw(w, method)
			w.Fails(err, codes.Unavailable, "not read the groups")
		}
		_, err := raw(w, "GPULabel")
		w.OK(err)
		refused, _ := w.Metric("grpc_requests_total", "Unavailable")
		equal(w, "refusals counted", refused, 3)

		simtest.Fail(w.Sim, "", nil)
		time.Sleep(nextPoll)
		equal(w, "health", health(), []string{"200", "200", "SERVING"})
		equal(w, "groups", len(w.Limits()), 1)
	})
}

func TestOptionsOfALaterReleaseAreEchoed(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{Tags: tags{tag + "autoscaling-options/scaledownunneededtime": "2m"}})
		w.Start()
		unknown := nested(11, varint(1, 900))
		reply, err := raw(w, "NodeGroupGetOptions", text(1, "g"), nested(2, double(1, 0.5), unknown))
		w.OK(err)
		equal(w, "the reply holds the unknown field", bytes.Contains(reply, unknown), true)
	})
}
