package asg

import (
	"errors"
	"fmt"
)

// The kinds of refusal. Any other error from a write is AWS's or the context's.
var (
	ErrUnknownGroup = errors.New("unknown node group")
	ErrInvalid      = errors.New("invalid request")
	ErrRefused      = errors.New("refused")
	ErrNoCapacity   = errors.New("launch failed")
	ErrUnavailable  = errors.New("unavailable")
)

func errorf(kind error, format string, args ...any) error {
	return fmt.Errorf("%w: %s", kind, fmt.Sprintf(format, args...))
}
