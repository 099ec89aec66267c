package main

import (
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/asgprovider/asg-provider/internal/awssim"
	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
)

func shapes() []shape {
	like := func(name string, change func(*shape)) shape {
		s := mainShape
		s.name = name
		change(&s)
		return s
	}
	return []shape{
		{name: "tenth", groups: 20, nodes: 500}, mainShape, tenfoldShape,
		{name: "one group", groups: 1, nodes: 5000}, {name: "500 empty", groups: 500, nodes: bigDelete},
		like("16 KB user data", func(s *shape) { s.largeUserData = true }),
		like("$Latest", func(s *shape) { s.version = "$Latest" }),
		like("managed", func(s *shape) { s.managed = true }),
		like("5,000 other templates", func(s *shape) { s.unrelated = 5000 }),
		like("throttled", func(s *shape) { s.throttled = true }),
		like("10 file entries", func(s *shape) { s.fileEntries = 10 }),
		like("1,000 file entries", func(s *shape) { s.fileEntries = 1000 }),
		like("all capped", func(s *shape) { s.capped = true }),
		like("95 moves", func(s *shape) { s.movers = 95 }),
		like("200 replacements", func(s *shape) { s.replacers = 200 }),
	}
}

// wide times every RPC and command on accounts of many shapes, and then a wide failure.
func wide(o options) {
	timeShapes(o)
	if o.includes("failing") {
		failAtOnce(o)
	}
}

// includes applies -shape, and announces what passes.
func (o options) includes(name string) bool {
	included := strings.Contains(name, o.shape)
	if included {
		progress("%s", name)
	}
	return included
}

func timeShapes(o options) {
	var r results
	defer r.print() // Also what was measured before a failure.
	var writing sync.WaitGroup
	defer writing.Wait()
	for range o.runs {
		for _, account := range shapes() {
			if !o.includes(account.name) {
				continue
			}
			s := o.start(sidecar, account)
			add := func(row string, sample float64) { r.add(row, account.name, sample) }
			s.timeReads(add)
			s.timeCommands(add)
			// What is left is mostly waiting, so the next shape need not.
			writing.Go(func() {
				defer s.stop()
				s.timeWrites(add)
			})
		}
	}
}

func (s *subject) timeReads(add func(string, float64)) {
	add("Start (ms)", ms(s.awaitTemplates()))
	add("AWS calls to start", totalCalls(s.sim))
	add("Loop (ms)", ms(timed(func() { s.loop(true) })))

	id, node := groupName(0), s.nodes[0][0]
	pod := must((&corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "a"}}}}).Marshal())
	for _, read := range []struct {
		name string
		call func()
	}{
		{"Refresh", s.refresh}, {"NodeGroups", s.listGroups}, {"NodeGroupForNode", func() { s.groupOf(node) }},
		{"TargetSize", func() { s.target(id) }}, {"Nodes", func() { s.members(id) }},
		{"TemplateNodeInfo", func() { s.template(id) }}, {"GetOptions", func() { s.options(id) }},
		{"NodePrice", func() { must(s.PricingNodePrice(ctx, &pb.PricingNodePriceRequest{Node: node})) }},
		{"PodPrice", func() { must(s.PricingPodPrice(ctx, &pb.PricingPodPriceRequest{PodBytes: pod})) }},
		{"GPULabel", func() { must(s.GPULabel(ctx, &pb.GPULabelRequest{})) }},
		{"GPUTypes", func() { must(s.GetAvailableGPUTypes(ctx, &pb.GetAvailableGPUTypesRequest{})) }},
		{"Cleanup", func() { must(s.Cleanup(ctx, &pb.CleanupRequest{})) }},
	} {
		samples := make([]time.Duration, 200)
		for i := range samples {
			samples[i] = timed(read.call)
		}
		add(read.name+" (µs)", us(quantile(samples, 0.5)))
	}
}

func (s *subject) timeCommands(add func(string, float64)) {
	id, pod := groupName(0), "--pod="+s.write("pod.yaml", []byte("spec: {containers: [{resources: {requests: {cpu: 1}}}]}"))
	run := func(name string, args ...string) {
		var said strings.Builder
		program := s.prepare(s.command.Path, args...)
		program.Stdout = &said
		var err error
		add("`"+name+"` (ms)", ms(timed(func() { err = program.Run() })))
		// check and compare also exit 1 after a report with findings.
		if err != nil && said.Len() == 0 {
			progress("%s gave no report for %s: %v", name, s.shape.name, err)
			add("Commands that failed", 1)
		}
	}
	run("status", "status", "--server="+s.address)
	for _, command := range [][]string{
		{"groups", "groups"}, {"check", "check"}, {"compare", "compare"}, {"explain GROUP", "explain", id}, {"explain --pod", "explain", pod}, {"tags", "tags", id},
	} {
		run(command[0], append(command[1:], s.selection...)...)
		s.refresh()
	}
}

func (s *subject) timeWrites(add func(string, float64)) {
	id := groupName(0)
	s.settle()
	add("Refresh, once settled (µs)", us(timed(s.refresh)))
	s.sim.Edit(id, func(g *awssim.Group) { g.FailWith = awssim.NoSpotCapacity })
	add("DeleteNodes, 50 (ms)", ms(timed(func() { check(s.delete(id, s.nodes[0][:bigDelete]...)) })))
	add("IncreaseSize (ms)", ms(timed(func() { check(s.increase(id)) })))
	add("DecreaseTargetSize (ms)", ms(timed(func() {
		must(s.NodeGroupDecreaseTargetSize(ctx, &pb.NodeGroupDecreaseTargetSizeRequest{Id: id, Delta: -1}))
	})))
	add("Peak memory (MiB)", s.peakMiB())
}

// failAtOnce asks every group for a node that cannot launch, and then gives each up
// as the autoscaler would.
func failAtOnce(o options) {
	var r results
	defer r.print()
	add := func(row string, sample float64) { r.add(row, "200 groups fail at once", sample) }
	s := o.start(sidecar, mainShape)
	defer s.stop()
	s.awaitTemplates()
	s.settle()
	cpu, calls := s.cpuTime(), totalCalls(s.sim)
	for i := range s.shape.groups {
		s.sim.Edit(groupName(i), func(g *awssim.Group) { g.FailWith, g.Desired = awssim.NoSpotCapacity, g.Desired+1 })
	}
	began, givenUp := time.Now(), map[int]bool{}
	untilNone := func(what string, pending func(i int) bool) {
		for left := true; left; time.Sleep(time.Second) {
			if left = false; time.Since(began) > 10*time.Minute {
				panic("not in ten minutes: " + what)
			}
			add("Refresh meanwhile (ms)", ms(timed(s.refresh)))
			for i := range s.shape.groups {
				left = pending(i) || left
			}
		}
		add(what+" (s)", time.Since(began).Seconds())
	}
	untilNone("All reported and given up", func(i int) bool {
		members := s.members(groupName(i))
		if slot := members[len(members)-1]; !givenUp[i] && slot.GetStatus().GetErrorInfo() != nil {
			node := &pb.ExternalGrpcNode{ProviderID: slot.GetId(), Annotations: map[string]string{"k8s.io/cluster-autoscaler/fake-node-reason": "create-error"}}
			add("Giving one up (ms)", ms(timed(func() { givenUp[i] = s.delete(groupName(i), node) == nil })))
		}
		return !givenUp[i]
	})
	untilNone("All lowered in AWS", func(i int) bool { return s.sim.Group(groupName(i)).Desired > len(s.nodes[i]) })
	untilNone("All fences lifted", func(i int) bool { return len(s.sim.Group(groupName(i)).Suspended) > 0 })
	add("AWS calls", totalCalls(s.sim)-calls)
	add("Server CPU (ms)", ms(s.cpuTime()-cpu))
	add("Peak memory (MiB)", s.peakMiB())
}
