package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

const (
	maxInstances = 6
	// instanceTime bounds the time of all instances together, and so the cost.
	instanceTime = maxInstances * 20 * time.Minute
	// longestRun ends before the hour for which ROLE's session lasts.
	longestRun = 55 * time.Minute
	// hourlyCeiling, in US dollars, is above the price of either instance type
	// with a small disk, in any Region.
	hourlyCeiling = 0.03
	// noticeTime lets the user read the plan and stop.
	noticeTime = 5 * time.Second
)

// instanceTypes has a second entry for accounts on AWS's free plan.
var instanceTypes = []string{"t3.nano", "t3.micro"}

// experiment is one use of a group of its own.
type experiment struct {
	name string
	// maximum is the group's. instances is the most that the experiment may run.
	maximum, instances int
	usesServer         bool
	run                func(*trial)
}

// experiments start in this order, so the longest come first.
var experiments = []experiment{
	{"stale-reads", staleWrites, 0, false, staleReads},
	{"kill", 2, 2, true, killWithFenceUp},
	{"fence", 2, 2, true, giveUpSlot},
	{"suspension", 2, 2, false, suspension},
	{"unhealthy", 2, 2, false, unhealthyInstance},
	{"from-zero", 1, 1, true, fromZero},
	{"failed-launch", 1, 1, true, failedLaunch},
	{"hidden-launch", 2, 2, false, hiddenLaunch},
	{"retry-delay", 2, 2, false, retryDelay},
	{"batch-termination", 2, 2, false, batchTermination},
	{"launch-instances", 1, 2, false, launchInstances},
	{"synchronous-launch", 1, 1, true, synchronousLaunch},
	{passRoleName, 1, 1, false, passRole},
}

func chooseExperiments(names []string) (chosen []experiment, err error) {
	var known []string
	for _, e := range experiments {
		if known = append(known, e.name); len(names) == 0 || slices.Contains(names, e.name) {
			chosen = append(chosen, e)
		}
	}
	if len(chosen) < len(names) {
		return nil, fmt.Errorf("ONLY must list some of: %s", strings.Join(known, ", "))
	}
	return chosen, nil
}

// suite is one run.
type suite struct {
	options
	*account
	out *printer
	// name is unique. It starts the name, and is the tag, of all that is created.
	name string
	// serverEnv is added to the environment of each server.
	serverEnv []string
	// session is ROLE, limited to the server's policy. It is nil without ROLE.
	session *awsapi.Client
	// atOnce is how many instances may run at a time, and quotaNote says why.
	atOnce    int
	quotaNote string
}

// runTime ends the experiments, whatever they are waiting for.
func (s *suite) runTime() time.Duration { return min(longestRun, instanceTime/time.Duration(s.atOnce)) }

// prepare checks all that it can before anything is created.
func prepare(ctx context.Context, o options, a *account, out *printer) (s *suite, err error) {
	s = &suite{options: o, account: a, out: out, name: prefix + "-" + strings.ToLower(rand.Text()[:8])}
	s.instanceType, s.serverEnv = cmp.Or(s.instanceType, instanceTypes[0]), []string{"AWS_REGION=" + o.region}
	if slices.ContainsFunc(s.experiments, func(e experiment) bool { return e.usesServer }) {
		if _, err := exec.LookPath(s.server); err != nil {
			return nil, fmt.Errorf("%w: run make build", err)
		}
	}
	subnets, err := a.Subnets(ctx, s.subnets)
	if err != nil {
		return nil, errors.New(awsapi.Describe(err))
	}
	for _, id := range s.subnets {
		if _, found := subnets[id]; !found {
			return nil, fmt.Errorf("%s has no subnet %s", o.region, id)
		}
	}
	if s.image == "" {
		if s.image, err = a.newestImage(ctx); err != nil {
			return nil, err
		}
	}
	if err := s.fitQuota(ctx); err != nil {
		return nil, err
	}
	if s.role != "" {
		err = s.assumeRole(ctx)
	}
	return s, err
}

func (s *suite) printPlan() {
	identity := "your credentials"
	if s.role != "" {
		identity = "the given role, limited to " + s.policy
	}
	longest := s.runTime() + removalTime
	if !s.canTryPassRole() {
		s.out.printf("Without ROLE and INSTANCE_PROFILE, %s is left out.\n", passRoleName)
	}
	s.out.printf(`In %s, this run will create and then remove:
  %d Auto Scaling groups and as many launch templates, named %s-*
  at most %d %s instances at a time, of image %s, with no public address
%s
Unless it is killed or cannot remove them, it lasts at most %.0f minutes and costs at most $%.2f.
The server runs with %s.
Ctrl-C stops it and removes everything. It starts in %s.

`, s.region, len(s.experiments), s.name, s.atOnce, s.instanceType, s.image, s.quotaNote,
		longest.Minutes(), float64(s.atOnce)*longest.Hours()*hourlyCeiling, identity, noticeTime)
}

func (s *suite) run(ctx context.Context) error {
	s.printPlan()
	if sleep(ctx, noticeTime) != nil {
		return errors.New("interrupted; nothing was created")
	}
	started := time.Now()
	interrupted := context.AfterFunc(ctx, func() { s.out.printf("Interrupted. Removing everything, which can take a few minutes.\n") })
	defer interrupted()
	limited, cancel := context.WithTimeout(ctx, s.runTime())
	defer cancel()

	room := semaphore.NewWeighted(int64(s.atOnce))
	results := make([][]result, len(s.experiments))
	var tasks sync.WaitGroup
	for i, e := range s.experiments {
		if room.Acquire(limited, int64(e.instances)) != nil {
			results[i] = []result{{outcome: unfinished, experiment: e.name, saw: "the run ended before this began"}}
			continue
		}
		tasks.Go(func() {
			name := s.name + "-" + e.name
			s.out.printf("Starting %s\n", e.name)
			results[i] = s.try(limited, e, name)
			if err := s.remove(ctx, name); err != nil {
				// Its instances may live on, so no others may take their place.
				results[i] = append(results[i], result{outcome: unfinished, experiment: e.name, saw: err.Error()})
				cancel()
				return
			}
			room.Release(int64(e.instances))
		})
	}
	tasks.Wait()

	// A creation whose reply was lost may have taken effect after its removal.
	sweeping, stop := context.WithTimeout(context.WithoutCancel(ctx), removalTime)
	defer stop()
	left := s.sweep(sweeping, s.name, s.out)
	return errors.Join(s.out.report(slices.Concat(results...), time.Since(started)), left)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}
