package certs

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// allowList holds the client identities that may connect. When it is empty,
// every certificate that the authority signed may.
type allowList []string

func newAllowList(names []string) (allowList, error) {
	var list allowList
	for _, name := range names {
		name = strings.TrimSpace(name)
		if name == "" {
			return nil, errors.New("an allowed client name is empty: give a common name, DNS name or URI")
		}
		list = append(list, name)
	}
	return list, nil
}

// admit checks a certificate that has already been verified. Only DNS names
// ignore letter case: two URIs or common names that differ in it are two identities.
func (l allowList) admit(client *x509.Certificate) error {
	if len(l) == 0 {
		return nil
	}
	exact := []string{client.Subject.CommonName}
	for _, uri := range client.URIs {
		exact = append(exact, uri.String())
	}
	for _, name := range l {
		sameHost := func(host string) bool { return strings.EqualFold(host, name) }
		if slices.Contains(exact, name) || slices.ContainsFunc(client.DNSNames, sameHost) {
			return nil
		}
	}
	return fmt.Errorf("none of the client's names %q is allowed", append(exact, client.DNSNames...))
}
