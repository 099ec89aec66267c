package awsapi

import (
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// How deep the elements lie in
// Response > Result > AutoScalingGroups > member > Instances > member > InstanceId.
const (
	groupsDepth = 3 + iota
	groupDepth
	instancesDepth
	instanceDepth
	fieldDepth
)

// instancesKey finds a page's instances, by group name, in its metadata.
type instancesKey struct{}

// streamInstances reads the instances of DescribeAutoScalingGroups as the reply
// arrives, and leaves the rest to the SDK. They are nearly all of a page, which the
// SDK would hold in memory twice over: as text, and as its own structs.
func streamInstances(stack *middleware.Stack) error {
	if stack.ID() != "DescribeAutoScalingGroups" {
		return nil
	}
	return stack.Deserialize.Add(middleware.DeserializeMiddlewareFunc("StreamInstances",
		func(ctx context.Context, in middleware.DeserializeInput, next middleware.DeserializeHandler) (middleware.DeserializeOutput, middleware.Metadata, error) {
			out, metadata, err := next.HandleDeserialize(ctx, in)
			reply, answered := out.RawResponse.(*smithyhttp.Response)
			if err != nil || !answered || reply.StatusCode >= http.StatusMultipleChoices {
				return out, metadata, err
			}
			defer reply.Body.Close()
			instances, rest, err := splitInstances(reply.Body)
			if err != nil {
				return out, metadata, &smithy.DeserializationError{Err: err}
			}
			reply.Body = io.NopCloser(rest)
			metadata.Set(instancesKey{}, instances)
			return out, metadata, nil
		}), middleware.After)
}

// splitInstances gives each group's instances, and the document without them.
func splitInstances(page io.Reader) (map[string][]Instance, *bytes.Buffer, error) {
	var rest bytes.Buffer
	decoder, encoder := xml.NewDecoder(page), xml.NewEncoder(&rest)
	found := instanceReader{byGroup: map[string][]Instance{}}
	for {
		// RawToken makes half the garbage of Token, but does not check that tags match.
		token, err := decoder.RawToken()
		if end, isEnd := token.(xml.EndElement); isEnd && !found.isOpen(end) {
			return nil, nil, fmt.Errorf("the XML closes %s, which is not open", end.Name.Local)
		}
		if errors.Is(err, io.EOF) {
			// The SDK would take a reply with no elements for an account with no groups.
			if !found.complete {
				return nil, nil, io.ErrUnexpectedEOF
			}
			return found.byGroup, &rest, encoder.Close()
		} else if err != nil {
			return nil, nil, err
		}
		if kept := found.read(token); kept != nil {
			if err := encoder.EncodeToken(kept); err != nil {
				return nil, nil, err
			}
		}
	}
}

// instanceReader follows a page token by token.
type instanceReader struct {
	byGroup map[string][]Instance
	// path names the open elements, and text is what the innermost holds so far.
	path []string
	text []byte
	// complete is set once the outermost element has closed.
	complete bool
	// These belong to the group that is being read.
	group     string
	instances []Instance
}

// read returns the token to pass on to the SDK, or nil. The SDK ignores namespaces.
func (r *instanceReader) read(token xml.Token) xml.Token {
	switch token := token.(type) {
	case xml.StartElement:
		r.path, r.text = append(r.path, token.Name.Local), r.text[:0]
		if !r.inInstances() {
			return xml.StartElement{Name: xml.Name{Local: token.Name.Local}}
		}
		if len(r.path) == instanceDepth {
			r.instances = append(r.instances, Instance{})
		}
	case xml.CharData:
		if r.text = append(r.text, token...); !r.inInstances() {
			return token
		}
	case xml.EndElement:
		inInstances := r.inInstances()
		switch depth := len(r.path); {
		case depth == 1:
			r.complete = true
		case depth == fieldDepth && inInstances:
			r.instances[len(r.instances)-1].set(token.Name.Local, string(r.text))
		case depth == groupDepth+1 && r.inGroup() && token.Name.Local == "AutoScalingGroupName":
			r.group = string(r.text)
		case depth == groupDepth && r.inGroup():
			r.byGroup[r.group] = append([]Instance{}, r.instances...)
			r.group, r.instances = "", r.instances[:0]
		}
		if r.path = r.path[:len(r.path)-1]; !inInstances {
			return xml.EndElement{Name: xml.Name{Local: token.Name.Local}}
		}
	}
	return nil
}

func (r *instanceReader) isOpen(end xml.EndElement) bool {
	return len(r.path) > 0 && r.path[len(r.path)-1] == end.Name.Local
}

func (r *instanceReader) inGroup() bool {
	return len(r.path) >= groupDepth && r.path[groupsDepth-1] == "AutoScalingGroups"
}

func (r *instanceReader) inInstances() bool {
	return r.inGroup() && len(r.path) >= instancesDepth && r.path[instancesDepth-1] == "Instances"
}

func (i *Instance) set(field, text string) {
	switch field {
	case "InstanceId":
		i.ID = text
	case "AvailabilityZone":
		i.Zone = intern(text)
	case "InstanceType":
		i.Type = intern(text)
	case "LifecycleState":
		i.State = intern(text)
	case "ProtectedFromScaleIn":
		i.Protected, _ = strconv.ParseBool(text)
	case "WeightedCapacity":
		i.Weight = toWeight(new(text))
	}
}
