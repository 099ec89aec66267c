package userdata

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const nodeConfigMediaType = "application/node.eks.aws"

// These errors replace the libraries' own, which quote their input.
var (
	errGzip = errors.New("user data has damaged gzip content")
	errMIME = errors.New("user data has a malformed MIME header, boundary or encoding")
)

var (
	mimeStart      = regexp.MustCompile(`(?i)^(content-[a-z-]+|mime-version|from( nobody.*)?):`)
	nodeConfigKind = regexp.MustCompile(`\bkind["']?\s*:\s*["']?NodeConfig\b`)
	settingsTable  = regexp.MustCompile(`(?m)^[ \t\[]*["']?settings["']?[ \t]*[.\]=]`)
	powerShellTag  = regexp.MustCompile(`(?is)<powershell>(.*?)(?:</powershell>|$)`)
)

// part is the whole user data or a piece of it, perhaps still encoded.
type part struct {
	body      []byte
	mediaType string
	mergeType string
}

// unwrap removes the layers around a part and files what it finds inside.
func (r *reader) unwrap(p part, depth int) {
	if depth > maxEnvelopeDepth {
		r.fail(errTooDeep)
	}
	if !r.spend(stepCost + len(p.body)) {
		return
	}
	if isGzip(p.body) {
		p.body = r.gunzip(p.body)
		r.unwrap(p, depth+1)
		return
	}
	text := plainText(p.body)
	trimmed := strings.TrimSpace(text)
	if mimeStart.MatchString(trimmed) {
		r.readMessage(trimmed, depth)
		return
	}
	// nodeadm accepts base64 that no header announces.
	if decoded, err := base64.StdEncoding.DecodeString(trimmed); err == nil && len(decoded) > 0 {
		p.body = decoded
		r.unwrap(p, depth+1)
		return
	}
	r.classify(p, text)
}

func isGzip(data []byte) bool { return bytes.HasPrefix(data, []byte{0x1f, 0x8b}) }

func (r *reader) gunzip(data []byte) []byte {
	stream, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(stream, int64(maxBytes-r.inflated+1)))
	}
	if err != nil {
		r.fail(errGzip)
		return nil
	}
	if r.inflated += len(data); r.inflated > maxBytes {
		r.fail(errTooLarge)
		return nil
	}
	return data
}

// plainText drops a byte order mark and ends lines with a line feed.
func plainText(data []byte) string {
	text, _, _ := transform.String(unicode.BOMOverride(transform.Nop), string(data)) // replaces bad input, never fails
	if !utf8.ValidString(text) && mimeStart.MatchString(text) && strings.Contains(text, "\x1f\x8b") {
		return text // a raw gzip part must keep its bytes
	}
	return strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
}

func (r *reader) readMessage(text string, depth int) {
	if strings.HasPrefix(text, "From ") { // the mailbox line that Python's email package adds
		_, text, _ = strings.Cut(text, "\n")
	}
	message, err := mail.ReadMessage(strings.NewReader(text + "\n"))
	if err != nil {
		r.fail(errMIME)
		return
	}
	r.readEntity(message.Header, message.Body, depth+1)
}

func (r *reader) readEntity(header mail.Header, body io.Reader, depth int) {
	if depth > maxEnvelopeDepth {
		r.fail(errTooDeep)
		return
	}
	if strings.EqualFold(header.Get("Content-Transfer-Encoding"), "base64") {
		body = base64.NewDecoder(base64.StdEncoding, body)
	}
	// Only a multipart needs its parameters, and is checked for them below.
	mediaType, params, _ := mime.ParseMediaType(header.Get("Content-Type"))
	if strings.HasPrefix(mediaType, "multipart/") {
		r.readParts(body, params["boundary"], depth)
		return
	}
	content, err := io.ReadAll(body)
	if err != nil {
		r.fail(errMIME)
		return
	}
	r.unwrap(part{content, mediaType, cmp.Or(header.Get("Merge-Type"), header.Get("X-Merge-Type"))}, depth)
}

func (r *reader) readParts(body io.Reader, boundary string, depth int) {
	// cloud-init does not need the closing boundary, and people leave it out.
	parts := multipart.NewReader(io.MultiReader(body, strings.NewReader("\n--"+boundary+"--\n")), boundary)
	for count := 0; r.err == nil; count++ {
		next, err := parts.NextPart()
		if err != nil {
			if count == 0 || err != io.EOF { // a wrapped EOF is a truncated message
				r.fail(errMIME)
			}
			return
		}
		r.readEntity(mail.Header(next.Header), next, depth+1)
	}
}

// classify hands a decoded part to the reader of its format.
func (r *reader) classify(p part, text string) {
	start := strings.TrimSpace(text)
	if header, rest, _ := strings.Cut(start, "\n"); strings.ReplaceAll(header, " ", "") == "##template:jinja" {
		text = blankJinja(rest)
		start = strings.TrimSpace(text)
	}
	isText := strings.HasPrefix(p.mediaType, "text/") // such parts are only for cloud-init
	switch {
	case start == "":
	case p.mediaType == nodeConfigMediaType:
		r.addNodeConfig(text)
	case strings.Contains(text, "kube_env.yaml") && strings.Contains(text, "nodeup"):
		r.kops = true
	case p.mediaType == "text/cloud-boothook" || strings.HasPrefix(start, "#cloud-boothook"):
		r.cloud.boothooks = append(r.cloud.boothooks, start)
	case strings.HasPrefix(start, "#!"):
		r.cloud.scripts = append(r.cloud.scripts, start)
	case p.mediaType == "text/cloud-config" || strings.HasPrefix(start, "#cloud-config"):
		r.addCloudConfig(text, p.mergeType)
	case strings.HasPrefix(p.mediaType, "text/x-include") || strings.HasPrefix(start, "#include"):
		r.ranUnseenCode = true
	case powerShellTag.MatchString(text):
		for _, block := range powerShellTag.FindAllStringSubmatch(text, -1) {
			r.powerShell = append(r.powerShell, block[1])
		}
	case strings.Contains(strings.ToLower(text), windowsBootstrap):
		r.powerShell = append(r.powerShell, text)
	case !isText && nodeConfigKind.MatchString(text):
		r.addNodeConfig(text)
	case !isText && settingsTable.MatchString(text):
		r.bottlerocket = text
	case strings.HasPrefix(p.mediaType, "text/x-shellscript") || strings.Contains(text, bootstrapPath):
		r.cloud.scripts = append(r.cloud.scripts, start)
	}
}
