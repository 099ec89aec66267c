// Package iam holds the shipped IAM policies, so that tests can run under exactly those.
package iam

import "embed"

// Policies has each policy under its file's name.
//
//go:embed *.json
var Policies embed.FS
