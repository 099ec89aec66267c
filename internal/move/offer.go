package move

import "slices"

// offers picks the nodes whose room is ready. The autoscaler lets its first candidate
// use up a budget and then refuses the rest, so a further node that shares a budget
// is offered only if that allows for both.
func (f *facts) offers(l outlook) (draining, offers []*oldNode, whyNone string) {
	spent := map[string]int{}
	spend := func(n *oldNode) {
		for b, pods := range n.budgets {
			spent[b.name] += pods
		}
	}
	for _, n := range l.next {
		if n.draining {
			draining = append(draining, n)
			spend(n)
		} else if n.waits != nil {
			whyNone = budgetExhausted
		}
	}
	candidates := slices.DeleteFunc(slices.Clone(l.ready), func(n *oldNode) bool { return n.draining || n.waits != nil })
	if f.plan.gate != nil && len(candidates) > 0 {
		candidates, whyNone = f.plan.gate(candidates, l.ahead, f)
	}
	mayGo := f.spare - len(draining)
	if f.plan.inPlace() {
		mayGo -= f.coming()
	}
	for _, n := range candidates {
		affordable := true
		for b, pods := range n.budgets {
			affordable = affordable && (spent[b.name] == 0 || spent[b.name]+pods <= b.allowed)
		}
		if affordable && len(offers) < mayGo {
			offers = append(offers, n)
			spend(n)
		}
	}
	return draining, offers, whyNone
}

// coming counts the rooms that are not ready yet.
func (f *facts) coming() (count int) {
	for _, r := range f.rooms {
		if r.node == nil {
			count++
		}
	}
	return count
}
