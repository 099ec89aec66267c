package userdata

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/asgprovider/asg-provider/internal/userdata/kubelet"
	"github.com/asgprovider/asg-provider/internal/userdata/script"
)

// summary writes settings on one line. "?" marks an unknown, and "!" a map
// that replaces the defaults.
func summary(s kubelet.Settings) string {
	var words []string
	add := func(when bool, format string, args ...any) {
		if when {
			words = append(words, fmt.Sprintf(format, args...))
		}
	}
	add(s.Family != kubelet.FamilyUnknown, "%s", s.Family)
	for _, key := range sortedKeys(s.Labels) {
		add(true, "%s=%s", key, s.Labels[key].Value)
	}
	for _, taint := range s.Taints {
		add(true, "taint(%s)", taint.Value.ToString())
	}
	add(s.MaxPods.IsSet(), "pods(%d)", s.MaxPods.Value)
	add(s.SkipENIMaxPods.Value, "no-eni")
	add(s.MaxPodsExpression != nil, "expression")
	add(s.PodsPerCore.IsSet(), "per-core(%d)", s.PodsPerCore.Value)
	add(s.ReservedCPUs.IsSet(), "cpus(%d)", s.ReservedCPUs.Value)
	reserved := func(name string, o kubelet.Overrides[corev1.ResourceName, resource.Quantity]) {
		add(o.ReplacedBy != "", "%s!", name)
		for _, key := range []corev1.ResourceName{"cpu", "memory", "ephemeral-storage"} {
			value, ok := o.Values[key]
			add(ok, "%s.%s(%s)", name, key, &value.Value)
		}
	}
	reserved("kube", s.KubeReserved)
	reserved("system", s.SystemReserved)
	add(s.EvictionHard.ReplacedBy != "", "evict!")
	for _, signal := range []kubelet.Signal{kubelet.SignalMemory, kubelet.SignalNodeFS} {
		value, ok := s.EvictionHard.Values[signal]
		add(ok, "%s(%d+%v)", signal, value.Value.Bytes>>20, value.Value.Fraction)
	}
	add(s.LocalDisks.IsSet(), "%s", s.LocalDisks.Value)
	add(s.HugePages.IsSet(), "huge(%d)", s.HugePages.Value)
	for _, u := range s.Unknowns {
		add(u.Key == "", "?%s", strings.ReplaceAll(string(u.Aspect), " ", "-"))
		add(u.Key != "", "?label(%s)", u.Key)
	}
	return strings.Join(slices.Compact(words), " ")
}

const (
	allFlagsUnknown = "?labels ?max-pods ?reservations ?taints"
	allUnknown      = "?disks " + allFlagsUnknown
)

var machine = Machine{
	Type:   InstanceType{Name: "m5.xlarge", VCPUs: 4, ENIs: 4, IPsPerENI: 15, Nitro: true},
	Region: "us-east-1", Zone: "us-east-1b", ZoneID: "use1-az2", Market: "on-demand", Architecture: "x86_64",
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

type example struct{ name, input, want string }

func check(t *testing.T, examples []example) {
	t.Helper()
	for _, e := range examples {
		t.Run(e.name, func(t *testing.T) {
			if got := summary(mustParse(t, e.input)); got != e.want {
				t.Errorf("\n got: %s\nwant: %s", got, e.want)
			}
		})
	}
}

func mustParse(t *testing.T, input string) kubelet.Settings {
	t.Helper()
	s, err := Parse([]byte(input))
	if err != nil {
		t.Fatal(err)
	}
	s.ReadFor(machine)
	return s.On(machine)
}

func documents(t testing.TB) map[string]string {
	t.Helper()
	names, _ := filepath.Glob("testdata/*.txt")
	texts := map[string]string{}
	for _, name := range names {
		data, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		texts[strings.TrimSuffix(filepath.Base(name), ".txt")] = string(data)
	}
	return texts
}

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// multipartOf joins parts, each of them headers, a blank line and a body.
func multipartOf(boundary string, parts ...string) string {
	return "Content-Type: multipart/mixed; boundary=" + boundary + "\n\n--" + boundary + "\n" +
		strings.Join(parts, "\n--"+boundary+"\n") + "\n--" + boundary + "--\n"
}

func TestDocuments(t *testing.T) {
	want := map[string]string{
		"al2023-managed": "AL2023 eks.amazonaws.com/capacityType=SPOT eks.amazonaws.com/nodegroup=search team=search taint(dedicated:NoSchedule) pods(40) kube.memory(1Gi) system! system.cpu(100m) memory.available(0+0.05) RAID0",
		"al2023-eksctl":  "AL2023 alpha.eksctl.io/nodegroup-name=search taint(team=search:NoSchedule) expression",
		"al2023-script":  "AL2023 rack=us-east-1b team=search taint(team=search:NoSchedule) pods(40)",
		"al2-managed":    "AL2 eks.amazonaws.com/nodegroup=search taint(team=search:NoSchedule) pods(40) no-eni",
		"al2-terraform":  "AL2 team=search pods(40) no-eni RAID0",
		"al2-eksctl":     "AL2 alpha.eksctl.io/nodegroup-name=search team=search taint(team=search:NoSchedule) kube.memory(900Mi) system.cpu(200m) ?label(alpha.eksctl.io/instance-id)",
		"ubuntu":         "AL2 team=search kube! kube.cpu(250m) kube.memory(1Gi) evict! memory.available(500+0)",
		"bottlerocket":   "Bottlerocket eks.amazonaws.com/capacityType=ON_DEMAND team=search taint(dedicated:NoSchedule) taint(team=search:NoExecute) taint(team=search:NoSchedule) pods(40) kube.memory(900Mi) evict! memory.available(0+0.05) RAID0",
		"windows":        "Windows team=search taint(os=windows:NoSchedule) pods(40) system! system.memory(1536Mi) ?label(id)",
		"kops":           "kops",
	}
	texts := documents(t)
	if diff := cmp.Diff(sortedKeys(want), sortedKeys(texts)); diff != "" {
		t.Fatal(diff)
	}
	for name, text := range texts {
		crlf := strings.ReplaceAll(text, "\n", "\r\n")
		utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
		for form, input := range map[string]string{
			"plain":       text,
			"crlf":        crlf,
			"cr":          strings.ReplaceAll(text, "\n", "\r"),
			"mixed ends":  strings.Replace(text, "\n", "\r\n", 5),
			"bom":         "\uFEFF" + text,
			"utf16":       utf16,
			"blank lines": "\n\n" + text + "\n\n",
			"no last end": strings.TrimSpace(text),
			"gzip":        gzipped(crlf),
			"base64":      encoded(gzipped(text)),
			"base64 part": multipartOf("outer", "Content-Type: application/x-gzip\nContent-Transfer-Encoding: BASE64\n\n"+encoded(gzipped(text))),
			"gzip part":   multipartOf("outer", "Content-Type: application/x-gzip\n\n"+gzipped(text)),
		} {
			check(t, []example{{name + "/" + form, input, want[name]}})
		}
	}
}

func TestEnvelopes(t *testing.T) {
	part := "Content-Type: text/x-shellscript\n\n/etc/eks/bootstrap.sh c --kubelet-extra-args --max-pods=9"
	check(t, []example{
		{"empty", "", ""},
		{"other format", `{"ignition":{"version":"3.2.0"}}`, ""},
		{"unrelated script", "#!/bin/sh\nyum update -y", ""},
		{"include", "#include\nhttps://config.example/node", allUnknown},
		{"no blank line", multipartOf("a", strings.Replace(part, "\n\n", "\n#!/bin/bash\n", 1)), "AL2 pods(9)"},
		{"boundary with slashes", multipartOf("//", part), "AL2 pods(9)"},
		{"text after the end", multipartOf("a", "\n#!/bin/sh") + "--a\n" + part, ""},
		{"order of file names", multipartOf("a", "Content-Disposition: attachment; filename=z\n\n"+withFlags("--max-pods=1"), part), "AL2 pods(9)"},
		{"nested", multipartOf("a", multipartOf("b", part)), "AL2 pods(9)"},
		{"single part", part, "AL2 pods(9)"},
		{"mailbox line", "From nobody Mon Jan  5 10:00:00 2026\n" + multipartOf("a", part), "AL2 pods(9)"},
		{"not closed", strings.TrimSuffix(multipartOf("a", part), "--a--\n"), "AL2 pods(9)"},
		{"closed like a part", strings.TrimSuffix(multipartOf("a", part), "--\n"), "AL2 pods(9)"},
	})
}

func TestSources(t *testing.T) {
	texts := documents(t)
	al2023, al2 := mustParse(t, texts["al2023-managed"]), mustParse(t, texts["al2-managed"])
	got := []string{al2023.MaxPods.Source, al2023.Taints[0].Source, al2.MaxPods.Source, al2.Taints[0].Source}
	want := []string{"NodeConfig kubelet.config", "NodeConfig kubelet.flags", "bootstrap.sh --kubelet-extra-args", "bootstrap.sh --kubelet-extra-args"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if _, overridden := al2023.KubeReserved.Lookup(corev1.ResourceCPU); overridden {
		t.Error("a merged map dropped the default CPU reservation")
	}
	if memory, overridden := al2023.SystemReserved.Lookup(corev1.ResourceMemory); !overridden || !memory.Value.IsZero() {
		t.Error("a replaced map kept the default memory reservation")
	}
}

func TestSecretsStayOut(t *testing.T) {
	const secret = "hunter2"
	for _, damaged := range []string{
		"\x1f\x8b" + secret,
		"Content-Type: multipart/mixed; boundary=a\n\n" + secret,
		multipartOf("a", "Content-Transfer-Encoding: base64\n\n!"+secret),
		"kind: NodeConfig\nspec: " + secret,
		"kind: NodeConfig\nspec: *" + secret,
		"#cloud-config\nruncmd: /etc/eks/bootstrap.sh " + secret,
		"[settings.kubernetes]\n" + secret + " = 1\n" + secret + " = 2",
		"[settings]\nkubernetes = '" + secret + "'",
	} {
		if _, err := Parse([]byte(damaged)); err == nil || strings.Contains(err.Error(), secret) {
			t.Errorf("%q: got error %v", damaged, err)
		}
	}
	readable := documents(t)
	readable["flags"] = withFlags("--max-pods=hunter2 --node-labels=hunter2!,a=hunter2! --register-with-taints=hunter2 --kube-reserved=memory=hunter2")
	readable["headers"] = multipartOf("a", secret+"\n\nx")
	readable["syntax"] = "#!/bin/bash\n/etc/eks/bootstrap.sh 'hunter2"
	readable["expression"] = "kind: NodeConfig\nspec: {kubelet: {maxPodsExpression: hunter2}}"
	for name, input := range readable {
		if got := fmt.Sprintf("%+v", mustParse(t, input)); strings.Contains(got, secret) {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range documents(f) {
		f.Add([]byte(text))
	}
	for _, e := range slices.Concat(scriptExamples(), formatExamples(), distributionExamples()) {
		f.Add([]byte(e.input))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := Parse(data)
		first.ReadFor(machine)
		if text := summary(first.On(machine)); !script.Known(text) || err != nil && text != "" {
			t.Errorf("got %q with error %v", text, err)
		}
		second, _ := Parse(data)
		second.ReadFor(machine)
		if summary(first.On(machine)) != summary(second.On(machine)) {
			t.Errorf("got %q, then %q", summary(first.On(machine)), summary(second.On(machine)))
		}
	})
}

func BenchmarkParse(b *testing.B) {
	for name, text := range documents(b) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := Parse([]byte(text)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
