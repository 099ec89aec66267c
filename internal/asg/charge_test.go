package asg_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/asgprovider/asg-provider/internal/awssim"
	pb "github.com/asgprovider/asg-provider/proto/externalgrpc"
)

func TestAScriptsReadsAreNoFailover(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{Desired: 2})
		established(w)
		since := w.Provider.Groups.Contact().Since
		for range 10 {
			for range 2 {
				w.Visit(func(script *world) { script.Instances("g") })
				w.Loop(30 * time.Second)
			}
			w.OK(w.Increase("g", 1))
		}
		w.Sized(12, 12)
		equal(w, "suspensions", w.Sim.Calls()[suspend], 0)
		equal(w, "in charge since", w.Provider.Groups.Contact().Since, since)
	})
}

func TestAScriptCannotChangeHowAnInstanceIsReported(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{Desired: 1})
		established(w)
		id := w.Instances("g")[0].GetId()
		w.Visit(func(script *world) {
			equal(w, "group", script.GroupOf("aws:///elsewhere/"+w.Sim.Group("g").Instances[0].ID), "g")
		})
		equal(w, "provider id", w.Instances("g")[0].GetId(), id)
	})
}

func TestAPauseBetweenLoopsIsNoFailover(t *testing.T) {
	for _, interval := range []time.Duration{time.Minute, 10 * time.Minute} {
		t.Run(interval.String(), func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.Add(spec{Desired: 2})
				w.Start()
				scan(w, interval, 2*interval)
				w.OK(w.BeginLoop())
				w.OK(w.Increase("g", 1))
				equal(w, "suspensions", w.Sim.Calls()[suspend], 0)
			})
		})
	}
}

func TestAnotherConnectionsWriteIsFenced(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{Desired: 2})
		established(w)
		w.Visit(func(other *world) { other.OK(other.Increase("g", 1)) })
		equal(w, "fenced", fenced(w), true)
	})
}

func TestNobodyIsInChargeOnceTheConnectionHasClosed(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{Desired: 2})
		w.Start()
		inCharge := func() bool { return !w.Provider.Groups.Contact().Since.IsZero() }
		w.Visit(func(autoscaler *world) {
			autoscaler.Loop(time.Minute)
			equal(w, "in charge while open", inCharge(), true)
		})
		time.Sleep(time.Second)
		equal(w, "in charge once closed", inCharge(), false)
	})
}

func TestAnUnregisteredInstanceThatOnceHadANodeIsReplacedAtTheMinimum(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Add(spec{Min: 3, Desired: 3})
		established(w)
		for _, instance := range w.Instances("g") {
			w.GroupOf(instance.GetId())
		}
		id := w.Instances("g")[0].GetId()
		_, err := w.NodeGroupDeleteNodes(w.Context(), &pb.NodeGroupDeleteNodesRequest{Id: "g", Nodes: []*pb.ExternalGrpcNode{
			{ProviderID: id, Name: id, Annotations: tags{"k8s.io/cluster-autoscaler/fake-node-reason": "unregistered"}},
		}})
		w.OK(err)
		w.Loop(time.Minute)
		w.Sized(3, 3)
		instances := w.Instances("g")
		equal(w, "instances, decrements, and whether it is gone", fmt.Sprint(len(instances), w.Sim.Decrements("g"), instances[0].GetId() != id), "3 map[] true")
		equal(w, "instances that AWS chose to end", w.Sim.Victims(), []awssim.Victim(nil))
	})
}
