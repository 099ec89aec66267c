package server_test

import (
	"testing"

	"github.com/asgprovider/asg-provider/internal/awsapi"
	"github.com/asgprovider/asg-provider/internal/server/servertest"
	"github.com/asgprovider/asg-provider/internal/templates"
)

const (
	nextPoll = servertest.NextPoll
	tag      = templates.TagPrefix
)

type (
	world = servertest.World
	spec  = awsapi.Group
	tags  = map[string]string
)

func inWorld(t *testing.T, test func(*world)) { servertest.Run(t, test) }

func equal[T any](w *world, what string, got, want T) {
	w.Helper()
	servertest.Equal(w, what, got, want)
}
