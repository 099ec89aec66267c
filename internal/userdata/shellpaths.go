package userdata

import "maps"

// jump says why a path through a script skips the commands that follow.
type jump int

const (
	noJump jump = iota
	continueJump
	breakJump
	returnJump
	exitJump
	// failJump is an exit with an error: a path that a healthy node never takes.
	failJump
)

// state is one path through a script.
type state struct {
	vars, files map[string]string
	jump        jump
}

func nothing() result { return result{} }

func (s *shell) when(condition truth, then, otherwise func() result) result {
	defer s.leave()
	switch {
	case !s.enter() || s.jump != noJump:
		return result{}
	case condition == yes:
		return then()
	case condition == no:
		return otherwise()
	default:
		return s.fork(then, otherwise)
	}
}

// fork follows two branches from the same state.
func (s *shell) fork(a, b func() result) result {
	before := state{vars: s.clone(s.vars), files: s.clone(s.files)}
	resA := a()
	afterA := s.swap(before)
	resB := b()
	switch {
	case afterA.jump == failJump:
		return resB
	case s.jump == failJump:
		s.swap(afterA)
		return resA
	}
	s.meet(afterA)
	if resA.status != resB.status {
		resA.status = maybe
	}
	return result{s.symbols.either(resA.output, resB.output), resA.status}
}

func (s *shell) clone(m map[string]string) map[string]string {
	s.spend(stepCost * len(m) / 4)
	return maps.Clone(m)
}

func (s *shell) swap(next state) state {
	current := state{s.vars, s.files, s.jump}
	s.vars, s.files, s.jump = next.vars, next.files, next.jump
	return current
}

// meet joins another path with the current one, or parks whichever jumps further.
func (s *shell) meet(other state) {
	switch {
	case s.jump == failJump:
		s.swap(other)
	case other.jump > s.jump:
		s.parked = append(s.parked, other)
	case other.jump < s.jump:
		s.parked = append(s.parked, s.swap(other))
	default:
		s.join(s.vars, other.vars)
		s.join(s.files, other.files)
	}
}

func (s *shell) join(into, other map[string]string) {
	for key := range into {
		if _, ok := other[key]; !ok {
			other[key] = absent
		}
	}
	for key, value := range other {
		into[key] = s.symbols.either(lookup(into, key), value)
	}
}

// until runs a construct at whose end jumps up to the given kind land.
func (s *shell) until(landing jump, run func() result) result {
	if s.jump != noJump {
		return result{}
	}
	outer := s.parked
	s.parked = nil
	res := run()
	inner := s.parked
	s.parked = outer
	if s.jump <= landing {
		s.jump = noJump
	}
	for _, other := range inner {
		if other.jump <= landing {
			other.jump = noJump
			// The parked path printed only some of the output.
			res = result{s.symbols.either(res.output, unknown), maybe}
		}
		s.spend(stepCost)
		s.meet(other)
	}
	if landing == exitJump && s.jump == failJump {
		s.jump, res.status = noJump, no
	}
	return res
}

// subshell keeps the files that run writes, but not its variables.
func (s *shell) subshell(run func() result) result {
	vars := s.clone(s.vars)
	res := s.until(exitJump, run)
	s.vars = vars
	return res
}

func lookup(m map[string]string, key string) string {
	if value, ok := m[key]; ok {
		return value
	}
	return absent
}
