package main

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"sigs.k8s.io/yaml"

	"github.com/asgprovider/asg-provider/internal/awssim"
	"github.com/asgprovider/asg-provider/internal/awssim/simtest"
	"github.com/asgprovider/asg-provider/internal/certs/certstest"
	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
)

// TestMain keeps the SDK away from any real account, and the commands from any real server or cluster.
func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") || name == serverVariable {
			os.Unsetenv(name)
		}
	}
	for _, variable := range append((&awssim.Server{URL: "http://127.0.0.1:9"}).Environ(), "AWS_CONFIG_FILE="+os.DevNull, "AWS_MAX_ATTEMPTS=1",
		"KUBECONFIG="+os.DevNull, "KUBERNETES_SERVICE_HOST=") {
		name, value, _ := strings.Cut(variable, "=")
		os.Setenv(name, value)
	}
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func command(t *testing.T, stdin, line string) (exitCode int, stdout, stderr string) {
	var out, errs strings.Builder
	// A server that should have refused to start ends too.
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	return run(ctx, append([]string{}, strings.Fields(line)...), strings.NewReader(stdin), &out, &errs), out.String(), errs.String()
}

func TestBadInputGivesOneLine(t *testing.T) {
	for line, want := range map[string]string{
		"":                                         "--node-group-auto-discovery",
		"--bogus":                                  "unknown flag: --bogus",
		"--nodes=3:1:g":                            "minimum above its maximum",
		"--node-group-auto-discovery=tag=a":        "asg:tag=",
		"--nodes=0:1:g --address=:8086":            "--insecure-plaintext",
		"--nodes=0:1:g --address=8086":             "HOST:PORT",
		"--nodes=0:1:g --log-level=loud":           "debug, info",
		"demo --stuck-launch-timeout=0":            "must be positive",
		"demo --cert=a --key-cert=b":               "--ca-cert",
		"demo --allowed-client=a":                  "--ca-cert",
		"demo --cert=a --key-cert=b --ca-cert=c":   "no such file",
		"gruops":                                   "Did you mean this? groups",
		"groups":                                   "no groups are selected",
		"groups --nodes=0:1:g":                     "cannot list groups",
		"groups --demo -o xml":                     "table, json, yaml",
		"explain --demo --pending":                 "cannot read pods from the cluster",
		"explain --demo --pod Shop/Web-0":          "is no file, and cannot be read from the cluster",
		"explain --demo --pod web-0":               "NAMESPACE/NAME",
		"explain --demo --pod examples/absent.yml": "no such file",
		"check --demo --role=admin":                "not an ARN",
		"explain --demo nope":                      `no group "nope"`,
		"explain --demo BATCH":                     `did you mean "batch"`,
		"explain --demo --pod absent.yaml":         "absent.yaml: no such file",
		"explain --demo --pod .":                   "is a directory",
		"explain --demo --pod -":                   "standard input: document 1",
		"check --demo --priorities -":              "standard input: document 1",
		"compare --demo --nodes=0:1:nope":          "nothing to compare: nope: no such group",
		"tags --demo":                              "name one group",
		"tags --demo nope":                         `no group "nope"`,
	} {
		code, stdout, stderr := command(t, "a: [\nb: {", line)
		if code == 0 || stdout != "" || strings.Count(stderr, "\n") != 1 || !strings.Contains(stderr, want) {
			t.Errorf("%q: exit %d, output %q, errors %q; want %q", line, code, stdout, stderr, want)
		}
	}
	t.Setenv("AWS_REGION", "")
	if code, _, stderr := command(t, "", "--nodes=0:1:g"); code == 0 || !strings.Contains(stderr, "set AWS_REGION") {
		t.Errorf("without a region: exit %d, %q", code, stderr)
	}
}

func TestJSONAndYAMLAgree(t *testing.T) {
	for line, want := range map[string]string{
		"groups": `"market":"spot"`, "explain batch": `"allocatable":"3920m"`, "explain --pod -": `"perNode":29`,
		"check": `"code":"launch-failure"`, "tags batch": `"ResourceId":"batch"`,
	} {
		var forms []string
		for _, format := range []string{"JSON", "yaml"} {
			code, stdout, stderr := command(t, "spec: {containers: []}", line+" --demo -o "+format)
			if code != 0 || format == "JSON" && !json.Valid([]byte(stdout)) {
				t.Fatalf("%s: exit %d, %s%s", line, code, stdout, stderr)
			}
			forms = append(forms, string(must(yaml.YAMLToJSON([]byte(stdout)))))
		}
		// The time of the demo's failure differs from run to run.
		if !strings.Contains(forms[0], want) || !strings.Contains(forms[1], want) || line != "groups" && forms[0] != forms[1] {
			t.Errorf("%s:\n%s\n%s", line, forms[0], forms[1])
		}
	}
}

func TestOnlyTagsApplyWrites(t *testing.T) {
	sim := awssim.Demo()
	sim.Edit("batch", func(g *awssim.Group) { g.Tags = map[string]string{} })
	simulated := must(sim.Listen())
	defer simulated.Close()
	t.Setenv("AWS_ENDPOINT_URL", simulated.URL)
	const discovery = " --node-group-auto-discovery=" + simtest.Discovery
	for _, line := range []string{"groups" + discovery, "check" + discovery, "explain batch", "tags batch"} {
		if code, _, stderr := command(t, "", line); code != 0 {
			t.Errorf("%s: %s", line, stderr)
		}
	}
	for action := range sim.Calls() {
		if !strings.Contains(action, ":Describe") && !strings.Contains(action, ":Get") && action != "iam:SimulatePrincipalPolicy" {
			t.Errorf("%s was called", action)
		}
	}
	command(t, "", "tags batch --apply --cluster-name=demo")
	if code, stdout, _ := command(t, "", "explain batch --node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/demo=owned"); code != 0 || !strings.Contains(stdout, "workload=batch:NoSchedule") {
		t.Errorf("after tagging: exit %d, %s", code, stdout)
	}

	simtest.Fail(sim, "", awssim.Unavailable())
	const describe = "autoscaling:DescribeAutoScalingGroups"
	before := sim.Calls()[describe]
	if command(t, "", "groups"+discovery); sim.Calls()[describe] != before+1 {
		t.Errorf("%d attempts, with AWS_MAX_ATTEMPTS=1", sim.Calls()[describe]-before)
	}

	simtest.Fail(sim, "", simtest.Denied())
	if code, stdout, _ := command(t, "", "check"+discovery); code != 1 || !strings.Contains(stdout, "AWS denied autoscaling:DescribeAutoScalingGroups") {
		t.Errorf("check with no permissions: exit %d, %s", code, stdout)
	}
}

// demo is a running `provider-server demo`.
type demo struct {
	Address        string `json:"address"`
	StatusAddress  string `json:"status_address"`
	MetricsAddress string `json:"metrics_address"`
}

// startDemo returns once the server is ready.
func startDemo(t *testing.T, flags ...string) (d demo) {
	logs, logWriter := io.Pipe()
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		defer logWriter.Close()
		args := append([]string{"demo", "--address=127.0.0.1:0", "--metrics-address=127.0.0.1:0", "--log-format=json"}, flags...)
		if code := run(t.Context(), args, nil, io.Discard, logWriter); code != 0 {
			t.Errorf("the server's exit code is %d", code)
		}
	})
	defer running.Go(func() { _, _ = io.Copy(io.Discard, logs) })
	lines, line := json.NewDecoder(logs), struct {
		*demo
		Msg string
	}{demo: &d}
	for line.Msg != "ready" {
		if err := lines.Decode(&line); err != nil {
			t.Fatal(err)
		}
	}
	return d
}

// groups counts the node groups, over a new connection.
func (d demo) groups(t *testing.T, security credentials.TransportCredentials) (int, error) {
	conn := must(grpc.NewClient(d.Address, grpc.WithTransportCredentials(security)))
	defer conn.Close()
	reply, err := pb.NewCloudProviderClient(conn).NodeGroups(t.Context(), &pb.NodeGroupsRequest{})
	return len(reply.GetNodeGroups()), err
}

func (d demo) metrics() string {
	response := must(http.Get("http://" + d.MetricsAddress + "/metrics")) //nolint:bodyclose // The linter cannot see through must.
	defer response.Body.Close()
	return string(must(io.ReadAll(response.Body)))
}

func tlsFlags(set *certstest.Set) []string {
	return []string{"--cert=" + set.Server.Cert, "--key-cert=" + set.Server.Key, "--ca-cert=" + set.CA}
}

func TestDemoServes(t *testing.T) {
	if groups, err := startDemo(t).groups(t, insecure.NewCredentials()); groups != 4 {
		t.Errorf("%d groups, %v", groups, err)
	}
}

func TestMutualTLSAdmitsOnlyItsClientsAndFollowsItsFiles(t *testing.T) {
	dir := t.TempDir()
	set := must(certstest.Issue(dir))
	d := startDemo(t, append(tlsFlags(set), "--allowed-client="+certstest.ClientName)...)
	admitted := credentials.NewTLS(must(set.ClientConfig(set.Client)))
	if groups, err := d.groups(t, admitted); groups != 4 {
		t.Errorf("the named client: %d groups, %v", groups, err)
	}
	anonymous := must(set.ClientConfig(set.Client))
	anonymous.Certificates, anonymous.GetClientCertificate = nil, nil
	stranger := must(set.ClientConfig(must(set.IssueClient("stranger", certstest.Identity{CommonName: "stranger"}))))
	for name, security := range map[string]credentials.TransportCredentials{
		"plaintext": insecure.NewCredentials(), "no certificate": credentials.NewTLS(anonymous), "another name": credentials.NewTLS(stranger),
	} {
		if _, err := d.groups(t, security); err == nil {
			t.Errorf("%s was admitted", name)
		}
	}

	set = must(certstest.Issue(dir))
	renewed := credentials.NewTLS(must(set.ClientConfig(set.Client)))
	for giveUp := time.Now().Add(time.Minute); ; time.Sleep(200 * time.Millisecond) {
		if _, err := d.groups(t, renewed); err == nil {
			break
		} else if time.Now().After(giveUp) {
			t.Fatalf("the new files are not in use: %v", err)
		}
	}
	if _, err := d.groups(t, admitted); err == nil {
		t.Error("the old authority's client was admitted")
	}
}
