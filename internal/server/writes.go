package server

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"github.com/asgprovider/asg-provider/internal/provider"
)

// write runs a client's request to resize a group, and keeps it for the status.
// It logs only a failure: the groups log the writes that happen.
func (s *service) write(ctx context.Context, group, verb string, size zap.Field, request func() error) error {
	s.Groups.NoteWrite(connectionOf(ctx))
	record := provider.Write{
		Time: time.Now(), Group: group, Caller: callerName(ctx), What: fmt.Sprintf("%s, %s=%d", verb, size.Key, size.Integer), Outcome: provider.OutcomeOK,
	}
	err := request()
	if err != nil {
		record.Outcome = toStatus(err).Message()
		s.log.Warn("write failed", zap.String("write", verb), zap.String("group", fmt.Sprintf("%.320s", group)), size, zap.String("error", record.Outcome))
	}
	s.History.Record(record)
	return err
}

// callerName is the name in the client's certificate, or else where it called from.
func callerName(ctx context.Context) string {
	client, known := peer.FromContext(ctx)
	if !known {
		return "unknown"
	}
	if isSocket(client.LocalAddr) {
		return "socket"
	}
	var names []string
	if info, secure := client.AuthInfo.(credentials.TLSInfo); secure && len(info.State.PeerCertificates) > 0 {
		certificate := info.State.PeerCertificates[0]
		names = append([]string{certificate.Subject.CommonName}, certificate.DNSNames...)
		for _, uri := range certificate.URIs {
			names = append(names, uri.String())
		}
	}
	return cmp.Or(append(names, client.Addr.String())...)
}
