// Package awsapi is the only user of the AWS SDK. It turns SDK shapes into
// small plain values, reads every page, paces and retries calls, sorts errors
// into a few kinds and measures each request.
package awsapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/arczonalshift"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/pricing"
	"github.com/aws/aws-sdk-go-v2/service/servicequotas"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
)

const (
	// attemptTimeout frees a caller from a connection that has gone silent.
	attemptTimeout = 30 * time.Second
	// maxBackoff keeps a write's retries inside the autoscaler's 5 s deadline.
	maxBackoff = 1500 * time.Millisecond
	// maxAttempts is above the SDK's three, because a failed increase costs its
	// group five minutes of backoff. AWS_MAX_ATTEMPTS overrides it.
	maxAttempts = 5
	// maxPages stops a listing whose tokens go round in a circle.
	maxPages = 200
	// idleConnections covers the widest fan-out, so bursts reuse TLS sessions.
	idleConnections = 32
)

// Client calls AWS in one Region. It is safe for concurrent use.
type Client struct {
	config      aws.Config
	autoscaling *autoscaling.Client
	urgent      *autoscaling.Client
	ec2         *ec2.Client
	eks         *eks.Client
	iam         *iam.Client
	quotas      *servicequotas.Client
	shifts      *arczonalshift.Client
	// pricing is nil in a partition that lacks the service.
	pricing  *pricing.Client
	observer *observer
	// tagsFile is nil without --group-tags.
	tagsFile TagsFile
}

// LoadConfig reads the SDK's standard chain and insists on a Region.
func LoadConfig(ctx context.Context) (aws.Config, error) {
	httpClient := awshttp.NewBuildableClient().WithTimeout(attemptTimeout).
		WithTransportOptions(func(t *http.Transport) { t.MaxIdleConnsPerHost = idleConnections })
	cfg, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(httpClient))
	if err != nil {
		return cfg, fmt.Errorf("reading AWS settings: %w", err)
	}
	cfg.Region = strings.ToLower(strings.TrimSpace(cfg.Region))
	if cfg.Region == "" {
		return cfg, errors.New("no AWS region is set: set AWS_REGION, for example AWS_REGION=us-east-1")
	}
	return cfg, nil
}

// New builds a client and registers its call metrics.
func New(cfg aws.Config, log *zap.Logger, registry prometheus.Registerer) *Client {
	cfg.Retryer = newRetryer
	observer := newObserver(log, registry)
	cfg.APIOptions = append(slices.Clone(cfg.APIOptions), observer.install)
	bucket := newPacer(autoScalingRate, autoScalingBurst)
	client := &Client{
		observer:    observer,
		config:      cfg,
		autoscaling: autoscaling.NewFromConfig(cfg, autoscaling.WithAPIOptions(bucket.waitTurn)),
		urgent:      autoscaling.NewFromConfig(cfg, autoscaling.WithAPIOptions(bucket.goFirst)),
		ec2:         ec2.NewFromConfig(cfg, ec2.WithAPIOptions(newOperationPacers(ec2Rate, ec2Burst).waitTurn)),
		eks:         eks.NewFromConfig(cfg, eks.WithAPIOptions(newPacer(eksRate, eksBurst).waitTurn)),
		iam:         iam.NewFromConfig(cfg, iam.WithAPIOptions(newPacer(iamRate, iamBurst).waitTurn)),
		quotas:      servicequotas.NewFromConfig(cfg, servicequotas.WithAPIOptions(newPacer(quotasRate, quotasBurst).waitTurn)),
		shifts:      arczonalshift.NewFromConfig(cfg),
	}
	if region := pricingRegion(cfg.Region); region != "" {
		client.pricing = pricing.NewFromConfig(cfg, pricing.WithAPIOptions(newPacer(pricingRate, pricingBurst).waitTurn),
			func(o *pricing.Options) { o.Region = region })
	}
	return client
}

// Region is the Region that the client calls.
func (c *Client) Region() string { return c.config.Region }

func newRetryer() aws.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts, o.MaxBackoff = maxAttempts, maxBackoff
		// The default quota stops all retries after an outage has drained it.
		o.RateLimiter = ratelimit.None
		o.Retryables = append(o.Retryables, retry.RetryableErrorCode{Codes: map[string]struct{}{rateExceeded: {}}})
	})
}

// throttleOnlyRetryer resends only what AWS is known not to have applied.
type throttleOnlyRetryer struct{ aws.Retryer }

func (throttleOnlyRetryer) IsErrorRetryable(err error) bool { return KindOf(err) == Throttled }

// paginator is the shape of every SDK paginator.
type paginator[Page, Options any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...func(*Options)) (*Page, error)
}

// eachPage visits every page. Pages may be short or empty before the end.
func eachPage[Page, Options any](ctx context.Context, pages paginator[Page, Options], visit func(*Page)) error {
	for read := 0; pages.HasMorePages(); read++ {
		if read == maxPages {
			return fmt.Errorf("a listing has not ended after %d pages", maxPages)
		}
		page, err := pages.NextPage(ctx)
		if err != nil {
			return err
		}
		visit(page)
	}
	return nil
}

func toInt(n *int32) int { return int(aws.ToInt32(n)) }

// fromInt is for sizes, which callers have checked against a group's limits.
func fromInt(n int) *int32 { return aws.Int32(int32(n)) }
