package userdata

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"mime"
	"mime/quotedprintable"
	"net/textproto"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/asgprovider/asg-provider/internal/userdata/kubelet"
	"github.com/asgprovider/asg-provider/internal/userdata/script"
)

// These replace the libraries' own errors, which quote their input.
const (
	errGzip refusal = "user data has damaged gzip content"
	errMIME refusal = "user data has a malformed MIME boundary or encoding"
)

var (
	mimeStart = regexp.MustCompile(`(?i)^(content-[a-z-]+|mime-version|from( nobody.*)?):`)
	// mimeHeaders ends at the first line that is no header, blank or not, as in cloud-init.
	mimeHeaders    = regexp.MustCompile(`^(?:From .*\n)?((?:[\w-]+:.*\n(?:[ \t]+\S.*\n)*)*)(?:\r?\n)?`)
	mimeBoundary   = regexp.MustCompile(`(?i)boundary\s*=\s*(?:"([^"]+)"|([^\s;]+))`)
	nodeConfigKind = regexp.MustCompile(`\bkind["']?\s*:\s*["']?NodeConfig\b`)
	settingsTable  = regexp.MustCompile(`(?m)^[ \t\[]*["']?settings["']?[ \t]*[.\]=]`)
	powerShellTag  = regexp.MustCompile(`(?is)<powershell>(.*?)(?:</powershell>|$)`)
	talosMachine   = regexp.MustCompile(`(?m)^["']?machine["']?:`)
)

// part is the whole user data or a piece of it, perhaps still encoded.
type part struct {
	body                           []byte
	mediaType, mergeType, fileName string
}

// unwrap removes the layers around a part and files what it finds inside.
func (r *reader) unwrap(p part, depth int) {
	r.budget.Spend(script.StepCost + len(p.body)/4)
	if depth > maxEnvelopeDepth {
		panic(script.ErrTooDeep)
	}
	if isGzip(p.body) {
		p.body = r.gunzip(p.body)
		r.unwrap(p, depth+1)
		return
	}
	text := plainText(p.body)
	trimmed := strings.TrimSpace(text)
	if mimeStart.MatchString(trimmed) {
		r.readMIME(trimmed, depth+1)
	} else if decoded, err := base64.StdEncoding.DecodeString(trimmed); err == nil && len(decoded) > 0 {
		p.body = decoded // nodeadm accepts base64 that no header announces
		r.unwrap(p, depth+1)
	} else {
		r.classify(p, text)
	}
}

func isGzip(data []byte) bool { return bytes.HasPrefix(data, []byte{0x1f, 0x8b}) }

func (r *reader) gunzip(data []byte) []byte {
	stream, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		stream.Multistream(false)
		data, err = io.ReadAll(io.LimitReader(stream, int64(maxBytes-r.inflated+1)))
	}
	if err != nil {
		panic(errGzip)
	}
	r.inflated += len(data)
	if r.inflated > maxBytes {
		panic(errTooLarge)
	}
	return data
}

// plainText drops a byte order mark and ends lines with a line feed.
func plainText(data []byte) string {
	text, _, _ := transform.String(unicode.BOMOverride(transform.Nop), string(data)) // replaces bad input, never fails
	if !utf8.ValidString(text) && mimeStart.MatchString(text) && strings.Contains(text, "\x1f\x8b") {
		return text // a raw gzip part must keep its bytes
	}
	return strings.ToValidUTF8(strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n"), "?")
}

// readMIME is as lenient as the Python library that cloud-init uses. Go's own
// reader refuses what EKS writes for managed AL2 groups.
func (r *reader) readMIME(text string, depth int) {
	r.budget.Spend(script.StepCost + len(text)/4)
	if depth > maxEnvelopeDepth {
		panic(script.ErrTooDeep)
	}
	head := mimeHeaders.FindStringSubmatch(text)
	header, _ := textproto.NewReader(bufio.NewReader(strings.NewReader(head[1] + "\n"))).ReadMIMEHeader() // keeps those before a bad one
	body := text[len(head[0]):]
	mediaType, _, _ := strings.Cut(strings.ToLower(header.Get("Content-Type")), ";")
	if strings.HasPrefix(mediaType, "multipart/") {
		r.readParts(body, mimeBoundary.FindStringSubmatch(header.Get("Content-Type")), depth)
		return
	}
	content, err := []byte(body), error(nil)
	switch strings.ToLower(header.Get("Content-Transfer-Encoding")) {
	case "base64":
		content, err = base64.StdEncoding.DecodeString(strings.Join(strings.Fields(body), ""))
	case "quoted-printable":
		content, err = io.ReadAll(quotedprintable.NewReader(strings.NewReader(body)))
	}
	if err != nil {
		panic(errMIME)
	}
	_, disposition, _ := mime.ParseMediaType(header.Get("Content-Disposition"))
	r.unwrap(part{content, strings.TrimSpace(mediaType), cmp.Or(header.Get("Merge-Type"), header.Get("X-Merge-Type")), disposition["filename"]}, depth)
}

func (r *reader) readParts(body string, boundary []string, depth int) {
	if boundary == nil {
		panic(errMIME)
	}
	delimiter := "--" + boundary[1] + boundary[2]
	start, offset := -1, 0
	for line := range strings.Lines(body) {
		rest, delimits := strings.CutPrefix(strings.TrimRight(line, " \t\r\n"), delimiter)
		if delimits && start >= 0 && (rest == "--" || rest == `--\`) {
			break
		} else if delimits && rest == "" {
			if start >= 0 {
				r.readMIME(body[start:offset], depth+1)
			}
			start = offset + len(line)
		}
		offset += len(line)
	}
	if start < 0 {
		panic(errMIME)
	}
	r.readMIME(body[start:offset], depth+1)
}

// classify hands a decoded part to the reader of its format.
func (r *reader) classify(p part, text string) {
	start := strings.TrimSpace(text)
	if header, rest, _ := strings.Cut(start, "\n"); strings.ReplaceAll(header, " ", "") == "##template:jinja" {
		text = r.renderJinja(rest)
		start = strings.TrimSpace(text)
	}
	isText := strings.HasPrefix(p.mediaType, "text/") // such parts are only for cloud-init
	switch {
	case start == "":
	case p.mediaType == "application/node.eks.aws":
		r.addNodeConfig(text)
	case strings.Contains(text, "kube_env.yaml") && strings.Contains(text, "nodeup"):
		r.whole = kubelet.NewOptions(kubelet.FamilyKops)
	case p.mediaType == "text/cloud-boothook" || strings.HasPrefix(start, "#cloud-boothook"):
		r.cloud.boothooks = append(r.cloud.boothooks, start)
	case strings.HasPrefix(start, "#!"):
		r.addScript(p, start)
	case p.mediaType == "text/cloud-config" || strings.HasPrefix(start, "#cloud-config"):
		r.addCloudConfig(text, p.mergeType)
	case strings.HasPrefix(p.mediaType, "text/x-include") || strings.HasPrefix(start, "#include"):
		r.fetches = true
	case strings.HasPrefix(start, "{") && strings.Contains(text, `"ignition"`):
		r.addIgnition(text, 0)
	case powerShellTag.MatchString(text):
		for _, block := range powerShellTag.FindAllStringSubmatch(text, -1) {
			r.powerShell += block[1] + "\n"
		}
	case strings.Contains(strings.ToLower(text), "start-eksbootstrap.ps1"):
		r.powerShell += text + "\n"
	case !isText && nodeConfigKind.MatchString(text):
		r.addNodeConfig(text)
	case !isText && settingsTable.MatchString(text):
		r.whole = doubtKernel(bottlerocket(text), text)
	case !isText && talosMachine.MatchString(text):
		r.whole = doubtKernel(r.talos(text), text)
	case strings.HasPrefix(p.mediaType, "text/x-shellscript") || strings.Contains(text, bootstrapPath):
		r.addScript(p, start)
	case !isText:
		r.unread |= kubelet.Mentioned(text)
	}
}

// addScript names a script as cloud-init does, which runs them in order of name.
func (r *reader) addScript(p part, text string) {
	r.cloud.scripts = append(r.cloud.scripts, cloudScript{cmp.Or(p.fileName, fmt.Sprintf("part-%03d", len(r.cloud.scripts))), text})
}
