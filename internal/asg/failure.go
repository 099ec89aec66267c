package asg

import (
	"slices"
	"strings"
	"time"

	"github.com/asgprovider/asg-provider/internal/awsapi"
)

// Reason is one of a few stable codes for a failed launch. The autoscaler
// turns it into a metric label.
type Reason string

// The reasons.
const (
	ReasonCapacity      Reason = "capacity"
	ReasonQuota         Reason = "quota"
	ReasonSubnet        Reason = "subnet"
	ReasonConfiguration Reason = "configuration"
	ReasonSuspended     Reason = "suspended"
	ReasonStuck         Reason = "stuck"
	ReasonUnknown       Reason = "unknown"
)

// OutOfResources tells a shortage from a mistake.
func (r Reason) OutOfResources() bool {
	return r == ReasonCapacity || r == ReasonQuota || r == ReasonSubnet
}

// Failure is why capacity did not arrive.
type Failure struct {
	Reason Reason
	// Message is AWS's own wording, where AWS gave one.
	Message string
	Time    time.Time

	activity string
}

// signs are tried in order. "+" joins words that must all appear.
var signs = []struct {
	reason Reason
	words  []string
}{
	{ReasonCapacity, []string{
		"no spot capacity available", "insufficientinstancecapacity", "do not have sufficient", "insufficient capacity",
		"unfulfillablecapacity", "unable to fulfill capacity", "spotmaxpricetoolow", "spot request price of",
		"reservationcapacityexceeded", "sufficient compatible and available capacity", "capacity block+not active yet",
		"insufficienthostcapacity", "insufficientvolumecapacity",
	}},
	{ReasonSubnet, []string{"insufficientfreeaddressesinsubnet", "not enough free addresses"}},
	{ReasonQuota, []string{
		"maxspotinstancecountexceeded", "max spot instance count exceeded", "vcpulimitexceeded", "current vcpu limit",
		"instancelimitexceeded", "current instance limit", "are already running", "volumelimitexceeded",
	}},
	{ReasonConfiguration, []string{
		"not supported in your requested availability zone", "invalidfleetconfiguration", "configuration is currently not supported",
		"invalidamiid", "does not exist", "is pending, and cannot be run", "does not match the architecture", "invalidkmskey",
		"client.internalerror", "client error on launch", "invalid iam instance profile", "invalid device name", "virtualname",
		"placement groups may not be used", "invalid value+for instancetype", "not eligible for free tier", "not authorized",
		"lifecycle action+abandon",
	}},
}

func reasonFor(message string) Reason {
	message = strings.ToLower(message)
	absent := func(word string) bool { return !strings.Contains(message, word) }
	for _, sign := range signs {
		for _, words := range sign.words {
			if !slices.ContainsFunc(strings.Split(words, "+"), absent) {
				return sign.reason
			}
		}
	}
	return ReasonUnknown
}

// launchedInstance says whether the activity is a launch into the group proper
// and, once AWS has one, names its instance.
func launchedInstance(activity awsapi.Activity) (id string, isLaunch bool) {
	rest, isLaunch := strings.CutPrefix(activity.Description, "Launching a new EC2 instance")
	if !isLaunch || strings.HasPrefix(rest, " into warm pool") {
		return "", false
	}
	if _, named, found := strings.Cut(rest, ": i-"); found {
		if end := strings.IndexAny(named, ". "); end >= 0 {
			named = named[:end]
		}
		id = "i-" + named
	}
	return id, true
}

// LatestFailure is the newest failed launch that no later launch has made good,
// or nil. A failed rebalancing launch does not count: no capacity was missing.
func LatestFailure(activities []awsapi.Activity) *Failure {
	var failed awsapi.Activity
	var succeeded time.Time
	for _, activity := range activities {
		id, isLaunch := launchedInstance(activity)
		switch {
		case !isLaunch:
		case activity.Failed():
			if !strings.Contains(strings.ToLower(activity.Cause), "balanc") && lastChange(activity).After(lastChange(failed)) {
				failed = activity
			}
		case (activity.Finished() || id != "") && activity.Start.After(succeeded):
			succeeded = activity.Start
		}
	}
	if !failed.Failed() || succeeded.After(lastChange(failed)) {
		return nil
	}
	message := failed.Message
	if message == "" {
		message = failed.Description
	}
	return &Failure{Reason: reasonFor(message), Message: message, Time: lastChange(failed), activity: failed.ID}
}

func lastChange(activity awsapi.Activity) time.Time {
	if activity.End.After(activity.Start) {
		return activity.End
	}
	return activity.Start
}

// couldExplain reports whether the failure is recent enough to be about
// capacity asked for at the given time. AWS drops the fraction from some times.
func (f *Failure) couldExplain(asked time.Time) bool {
	if f.Time.Nanosecond() == 0 {
		asked = asked.Truncate(time.Second)
	}
	return !f.Time.Before(asked)
}

// launchInFlight reports whether a launch that began before the given time may
// yet add an instance that the group does not list.
func launchInFlight(activities []awsapi.Activity, g *awsapi.Group, before time.Time) bool {
	return slices.ContainsFunc(activities, func(activity awsapi.Activity) bool {
		id, isLaunch := launchedInstance(activity)
		return isLaunch && !activity.Finished() && activity.Start.Before(before) &&
			!slices.ContainsFunc(g.Instances, func(instance awsapi.Instance) bool { return instance.ID == id })
	})
}
