// Package clustertest is an API server that knows just the calls which package
// cluster makes. It needs no socket, so tests can run on the clock of
// testing/synctest. The end-to-end tests make the same calls to a real one.
package clustertest

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"

	"github.com/asgprovider/asg-provider/internal/cluster"
)

// Object is a Node, Pod, Event, claim, volume, disruption budget, DaemonSet or storage class.
type Object interface {
	runtime.Object
	metav1.Object
}

var (
	route      = regexp.MustCompile(`^/apis?/((?:[\w.]+/)?v1)(?:/namespaces/([^/]+))?/(\w+)(?:/([^/]+))?$`)
	emptyLists = map[string]runtime.Object{
		"nodes": &corev1.NodeList{}, "pods": &corev1.PodList{}, "poddisruptionbudgets": &policyv1.PodDisruptionBudgetList{},
		"daemonsets": &appsv1.DaemonSetList{}, "storageclasses": &storagev1.StorageClassList{},
	}
)

// Server is safe for concurrent use.
type Server struct {
	protobuf runtime.Serializer

	mu sync.Mutex
	// objects is by resource, and then by NAMESPACE/NAME.
	objects   map[string]map[string]Object
	calls     int
	forbidden []string
}

// New returns an empty cluster.
func New() *Server {
	info, _ := runtime.SerializerInfoForMediaType(cluster.Codecs().SupportedMediaTypes(), runtime.ContentTypeProtobuf)
	return &Server{protobuf: info.Serializer, objects: map[string]map[string]Object{}}
}

// Client is a new client of the server, with a rate limit of its own.
func (s *Server) Client() *cluster.Client {
	client, err := cluster.New(&rest.Config{Host: "http://127.0.0.1:9", Transport: s})
	utilruntime.Must(err)
	return client
}

func kindOf(object runtime.Object) string { return reflect.TypeOf(object).Elem().Name() }

func place(object Object) (resource, key string) {
	plural, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: kindOf(object)})
	return plural.Resource, object.GetNamespace() + "/" + object.GetName()
}

// Put adds or replaces objects. It keeps copies.
func (s *Server) Put(objects ...Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, object := range objects {
		s.put(object.DeepCopyObject().(Object))
	}
}

func (s *Server) put(object Object) {
	resource, key := place(object)
	if s.objects[resource] == nil {
		s.objects[resource] = map[string]Object{}
	}
	s.objects[resource][key] = object
}

// Delete removes the object of that kind and name.
func (s *Server) Delete(object Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	resource, key := place(object)
	delete(s.objects[resource], key)
}

// Forbid refuses every call for the given resources, such as "pods", and allows all others.
func (s *Server) Forbid(resources ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forbidden = resources
}

// Calls counts the requests so far.
func (s *Server) Calls() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls
}

// Events lists those that clients have written.
func (s *Server) Events() (events []*corev1.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(s.objects["events"])) {
		events = append(events, s.objects["events"][key].(*corev1.Event))
	}
	return events
}

// RoundTrip serves a client directly.
func (s *Server) RoundTrip(request *http.Request) (*http.Response, error) {
	reply := httptest.NewRecorder()
	s.ServeHTTP(reply, request)
	return reply.Result(), nil
}

func (s *Server) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls++
	parts := route.FindStringSubmatch(request.URL.Path)
	if parts == nil {
		http.NotFound(w, request)
		return
	}
	w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
	apiVersion := parts[1]
	reply, failure := s.answer(request, parts[2], parts[3], parts[4])
	if failure != nil {
		apiVersion = "v1"
		reply = &failure.ErrStatus
		w.WriteHeader(int(failure.ErrStatus.Code))
	}
	reply.GetObjectKind().SetGroupVersionKind(schema.FromAPIVersionAndKind(apiVersion, kindOf(reply)))
	_ = s.protobuf.Encode(reply, w) // The client may have gone.
}

func (s *Server) answer(request *http.Request, namespace, resource, name string) (runtime.Object, *apierrors.StatusError) {
	what := schema.GroupResource{Resource: resource}
	switch {
	case slices.Contains(s.forbidden, resource):
		return nil, apierrors.NewForbidden(what, name, errors.New("RBAC does not allow it"))
	case request.Method == http.MethodPost && resource == "events":
		return s.createEvent(request.Body)
	case request.Method != http.MethodGet, name == "" && emptyLists[resource] == nil:
		return nil, apierrors.NewMethodNotSupported(what, request.Method)
	case name == "":
		return s.list(request, namespace, resource)
	}
	if object := s.objects[resource][namespace+"/"+name]; object != nil {
		return object, nil
	}
	return nil, apierrors.NewNotFound(what, name)
}

func (s *Server) createEvent(body io.Reader) (runtime.Object, *apierrors.StatusError) {
	event := &corev1.Event{}
	encoded, err := io.ReadAll(body)
	if err == nil {
		_, _, err = s.protobuf.Decode(encoded, nil, event)
	}
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	if resource, key := place(event); s.objects[resource][key] != nil {
		return nil, apierrors.NewAlreadyExists(corev1.Resource(resource), event.Name)
	}
	s.put(event)
	return event, nil
}

func (s *Server) list(request *http.Request, namespace, resource string) (runtime.Object, *apierrors.StatusError) {
	query := request.URL.Query()
	selector, err := fields.ParseSelector(query.Get("fieldSelector"))
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	node, byNode := selector.RequiresExactMatch("spec.nodeName")
	after := query.Get("continue")
	var keys []string
	for key, object := range s.objects[resource] {
		pod, isPod := object.(*corev1.Pod)
		switch {
		case isPod && byNode && pod.Spec.NodeName != node:
		case isPod && !selector.Matches(fields.Set{"spec.nodeName": pod.Spec.NodeName, "status.phase": string(pod.Status.Phase)}):
		case key > after && (namespace == "" || strings.HasPrefix(key, namespace+"/")):
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	list := emptyLists[resource].DeepCopyObject()
	limit, _ := strconv.Atoi(query.Get("limit"))
	if limit = cmp.Or(limit, len(keys)); limit < len(keys) {
		keys = keys[:limit]
		list.(metav1.ListInterface).SetContinue(keys[limit-1])
	}
	items := make([]runtime.Object, len(keys))
	for i, key := range keys {
		items[i] = s.objects[resource][key]
	}
	utilruntime.Must(meta.SetList(list, items))
	return list, nil
}
