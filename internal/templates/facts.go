package templates

import (
	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/userdata"
	"github.com/asgprovider/asg-provider/internal/userdata/kubelet"
)

// facts is all that a prediction depends on. Equal facts give equal Nodes.
type facts struct {
	group, region string
	zones         []string
	firstZone     string
	// zoneIDs is nil where zones could not be looked up.
	zoneIDs map[string]string
	tags    tagSet
	// nodegroup is nil unless the group is managed by EKS and EKS has answered.
	nodegroup *awsapi.Nodegroup
	launches  []launch
	// problems are those met while gathering.
	problems []Problem
}

// blueprint is a launch template version or launch configuration whose user
// data has been read.
type blueprint struct {
	awsapi.LaunchTemplate
	userData userdata.Document
	// unreadable says why the user data could not be read, or is empty.
	unreadable  string
	hasUserData bool
}

func newBlueprint(template awsapi.LaunchTemplate) *blueprint {
	var document userdata.Document
	var err error
	compute(func() { document, err = userdata.Parse(template.UserData) })
	b := &blueprint{LaunchTemplate: template, userData: document, hasUserData: len(template.UserData) > 0}
	b.UserData = nil
	if err != nil {
		b.unreadable = err.Error()
	}
	return b
}

// launch is one way in which a group may start an instance.
type launch struct {
	*blueprint
	machine *awsapi.InstanceType
	// image is nil where it could not be looked up.
	image  *awsapi.Image
	family kubelet.Family
	// joinedByEKS says that EKS adds the bootstrap, as it does unless the image is custom.
	joinedByEKS bool
	// market is empty where the group launches in more than one.
	market awsapi.Market
	// kubelet is what the user data sets on this machine. See facts.inZone.
	kubelet kubelet.Settings
}

// hidesBootstrap reports whether an EKS image joins the cluster in a way that its
// user data does not show, such as through a script on the image.
func (l launch) hidesBootstrap() bool {
	return l.isEKSLinux() && l.hasUserData && l.unreadable == "" && l.kubelet.Family == kubelet.FamilyUnknown && !l.joinedByEKS
}

// doubts reports whether user data leaves the aspect open.
func (l launch) doubts(aspect kubelet.Aspect) bool {
	return l.unreadable != "" || l.hidesBootstrap() || l.kubelet.Doubts(aspect)
}

// cpus follows the launch template's CPU options.
func (l launch) cpus() int {
	cores, threads := l.machine.Cores, l.machine.VCPUs/max(1, l.machine.Cores)
	if l.Cores == 0 && l.ThreadsPerCore == 0 {
		return l.machine.VCPUs
	}
	if l.Cores > 0 {
		cores = l.Cores
	}
	if l.ThreadsPerCore > 0 {
		threads = l.ThreadsPerCore
	}
	return cores * threads
}

func (l launch) imageName() string {
	if l.image == nil {
		return ""
	}
	return l.image.Name
}

// Machine is a kind of instance that a group may launch.
type Machine struct {
	*awsapi.InstanceType
	// Market is the launch template's. A mixed policy overrides it.
	Market  awsapi.Market
	Windows bool
	// Image is nil where it could not be looked up.
	Image *awsapi.Image
	// Reservation is the launch template's. See awsapi.Group.ReservationUse.
	Reservation awsapi.ReservationSpec
	// Placed is the launch template's.
	Placed bool
}

func (f *facts) machines() []Machine {
	machines := make([]Machine, len(f.launches))
	for i, l := range f.launches {
		machines[i] = Machine{l.machine, l.Market, l.family == kubelet.FamilyWindows, l.image, l.Reservation, l.Placed}
	}
	return machines
}
