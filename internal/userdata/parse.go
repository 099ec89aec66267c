package userdata

import (
	"errors"
	"fmt"
)

// Limits on one document. EC2 accepts 16 KiB of user data, possibly compressed.
const (
	maxBytes         = 512 << 10 // the input, all that is decompressed from it, or one shell word
	maxEnvelopeDepth = 8         // MIME, gzip and base64 inside each other
	maxDepth         = 200       // shell constructs, or YAML collections
	maxWork          = 8 << 20   // roughly the bytes that reading may produce
	stepCost         = 64        // the work charged for a command or a YAML node
)

var (
	errTooLarge   = fmt.Errorf("user data is larger than %d KiB once decompressed", maxBytes>>10)
	errTooDeep    = errors.New("user data is nested too deeply")
	errTooComplex = errors.New("user data expands to too much text or too many steps")
)

// Parse reads user data whose outer base64 has been removed. Data with no
// known bootstrap gives FamilyUnknown and no error. An error means that the
// data is damaged or past a limit, so nothing about the node is known.
func Parse(data []byte) (Settings, error) {
	if len(data) > maxBytes {
		return Settings{}, errTooLarge
	}
	r := &reader{files: map[string]string{}}
	r.unwrap(part{body: data}, 0)
	settings := r.settings()
	if r.err != nil {
		return Settings{}, r.err
	}
	return settings, nil
}

// reader holds the parts of one document and models the machine that boots it.
type reader struct {
	budget
	symbols symbols

	nodeConfigs  []nodeConfig
	bottlerocket string
	powerShell   []string
	kops         bool
	cloud        cloudInit

	// files maps paths to symbolic text. Keys without a leading slash record
	// events, so that they follow branches exactly as files do.
	files map[string]string
	// ranUnseenCode is set by a script whose text is not in the user data.
	ranUnseenCode bool
}

func (r *reader) settings() Settings {
	switch {
	case r.err != nil:
		return Settings{}
	case r.kops:
		return Settings{Family: FamilyKops}
	case r.bottlerocket != "":
		return r.bottlerocketSettings()
	case len(r.powerShell) > 0:
		return r.windowsSettings()
	default:
		r.boot()
		return r.linuxSettings()
	}
}

// budget enforces the limits. The first error sticks and stops all reading.
type budget struct {
	err                   error
	work, depth, inflated int
}

func (b *budget) fail(err error) {
	if b.err == nil {
		b.err = err
	}
}

// spend charges work and reports whether reading may go on.
func (b *budget) spend(work int) bool {
	if b.work += work; b.work > maxWork {
		b.fail(errTooComplex)
	}
	return b.err == nil
}

// enter goes one level deeper and reports whether reading may go on. It is
// paired with leave whatever it reports.
func (b *budget) enter() bool {
	if b.depth++; b.depth > maxDepth {
		b.fail(errTooDeep)
	}
	return b.spend(stepCost)
}

func (b *budget) leave() { b.depth-- }
