package awsapi

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/aws/smithy-go/middleware"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"
)

// observer measures every attempt and names each missing permission once.
type observer struct {
	log       *zap.Logger
	requests  *prometheus.CounterVec
	throttles *prometheus.CounterVec
	duration  *prometheus.HistogramVec
	denied    sync.Map // IAM action -> struct{}
}

func newObserver(log *zap.Logger, registry prometheus.Registerer) *observer {
	metrics := promauto.With(registry)
	return &observer{
		log: log,
		requests: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "asg_provider_aws_requests_total",
			Help: "Requests to AWS, retries included. The result is ok, throttled, denied, rejected or error.",
		}, []string{"service", "operation", "result"}),
		throttles: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "asg_provider_aws_throttles_total",
			Help: "Requests that AWS throttled.",
		}, []string{"service", "operation"}),
		duration: metrics.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "asg_provider_aws_request_duration_seconds",
			Help:    "Time that one request to AWS took.",
			Buckets: []float64{.05, .1, .25, .5, 1, 2.5, 5, 10},
		}, []string{"service", "operation"}),
	}
}

// Denied lists, sorted, the IAM actions that AWS has denied so far.
func (c *Client) Denied() (actions []string) {
	for action := range c.observer.denied.Range {
		actions = append(actions, action.(string))
	}
	slices.Sort(actions)
	return actions
}

// install goes last in the finalize step: inside the retry loop, after pacing.
func (o *observer) install(stack *middleware.Stack) error {
	return stack.Finalize.Add(middleware.FinalizeMiddlewareFunc("Observe", o.handle), middleware.After)
}

func (o *observer) handle(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (middleware.FinalizeOutput, middleware.Metadata, error) {
	service, operation := serviceName(middleware.GetServiceID(ctx)), middleware.GetOperationName(ctx)
	start := time.Now()
	out, metadata, err := next.HandleFinalize(ctx, in)
	kind := KindOf(err)
	o.duration.WithLabelValues(service, operation).Observe(time.Since(start).Seconds())
	o.requests.WithLabelValues(service, operation, string(kind)).Inc()
	// The series exists from the first request, so rate() sees the first throttle.
	throttles := o.throttles.WithLabelValues(service, operation)
	if kind == Throttled {
		throttles.Inc()
	}
	if kind == Denied {
		action := service + ":" + operation
		if _, told := o.denied.LoadOrStore(action, struct{}{}); !told {
			o.log.Warn("AWS denied a call; what needs it is off until the role allows it",
				zap.String("action", action), zap.String("error", Describe(err)))
		}
	}
	return out, metadata, err
}
