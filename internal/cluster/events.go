package cluster

import (
	"context"
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Warn puts an event on a Node, unless the cluster still has the same one. The
// event is named after its content, so that this holds across restarts and replicas.
func (c *Client) Warn(ctx context.Context, node *corev1.Node, reason, message string) error {
	now := metav1.Now()
	digest := sha256.Sum256([]byte(string(node.UID) + reason + message))
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", node.Name, digest[:8]), Namespace: metav1.NamespaceDefault},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID},
		Type:           corev1.EventTypeWarning, Reason: reason, Message: message,
		Source:         corev1.EventSource{Component: "asg-provider"},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	err := c.rest.Post().AbsPath(core).Namespace(event.Namespace).Resource("events").Body(event).Do(ctx).Error()
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}
