package awssim

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"
)

// maxSessionPolicy is the most characters that STS accepts in a session policy.
const maxSessionPolicy = 2048

// LimitCaller gives the credentials of Server.Config and Server.Environ an IAM policy.
func (s *Sim) LimitCaller(text []byte) error {
	defer s.enter()()
	var limit policy
	err := json.Unmarshal(text, &limit)
	s.sessions["simulated"] = limit
	return err
}

// Denials lists the actions that a policy has refused so far.
func (s *Sim) Denials() []string {
	defer s.enter()()
	return slices.Compact(slices.Sorted(slices.Values(s.denials)))
}

func (s *Sim) assumeRole(f form) (any, error) {
	var limit policy
	switch text := f.Get("Policy"); {
	case f.Get("RoleArn") != Role:
		return nil, &Error{http.StatusForbidden, "AccessDenied", "User: " + caller + " is not authorized to perform: sts:AssumeRole on resource: " + f.Get("RoleArn")}
	case len(text) > maxSessionPolicy:
		return nil, invalid("Value at 'policy' must have length less than or equal to %d", maxSessionPolicy)
	case json.Unmarshal([]byte(text), &limit) != nil:
		return nil, &Error{http.StatusBadRequest, "MalformedPolicyDocument", "The simulator needs a session policy."}
	}
	key := s.newID("ASIA")
	s.sessions[key] = limit
	type credentials struct {
		ID                                        string `xml:"AccessKeyId"`
		SecretAccessKey, SessionToken, Expiration string
	}
	return struct{ Credentials credentials }{credentials{key, "simulated", "simulated", s.now.Add(time.Hour).UTC().Format(time.RFC3339)}}, nil
}

type requestKey struct{}

// withRequest lets a call see who signed it and what it names.
func withRequest(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = r.ParseForm() // A malformed form names no operation, which is refused later.
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), requestKey{}, r)))
	})
}

// lacks names an action that the call needs and its signer's policy, if any, does not allow.
func (s *Sim) lacks(ctx context.Context, action string) string {
	r, overHTTP := ctx.Value(requestKey{}).(*http.Request)
	if !overHTTP {
		return ""
	}
	_, credential, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
	key, _, _ := strings.Cut(credential, "/")
	defer s.enter()()
	limit, limited := s.sessions[key]
	if !limited {
		return ""
	}
	for _, needed := range s.accesses(action, form{r.PostForm}) {
		if !limit.allows(needed) {
			s.denials = append(s.denials, needed.action)
			return needed.action
		}
	}
	return ""
}
