package userdata

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// Symbolic text is a string in which private-use characters stand for what is
// decided at boot. It can be joined, stored and parsed like any other string,
// so the known parts around a gap survive shell, YAML and flag parsing.
const (
	unknown      = "\uE000" // text that cannot be known
	absent       = "\uE001" // a variable or file that does not exist
	wordBreak    = "\uE002" // ends a word of a command or an element of an array
	recordBreak  = "\uE003" // ends a field of an event
	imageContent = "\uE004" // a file as the machine image has it
	bootstrapRan = "\uE005" // the point in a file's history where bootstrap.sh rewrote it

	// firstSymbol starts the characters that index the table of symbols.
	firstSymbol = '\U000F0000'
	// unknownWords may be several words, where unknown stays inside one.
	unknownWords = unknown + " " + unknown
	// maxChoices bounds the open choices followed at once: 2^6 outcomes.
	maxChoices = 6
)

type symbolKind int

const (
	choiceSymbol symbolKind = iota + 1 // either text or other
	editSymbol                         // a file was changed by the program in text
	mergeSymbol                        // the JSON in text was merged into a file
)

type symbol struct {
	kind        symbolKind
	text, other string
}

// symbols gives equal symbols the same character, so that branches which do the
// same thing agree.
type symbols struct {
	table []symbol
	names map[symbol]string
}

func (s *symbols) name(sym symbol) string {
	if s.names == nil {
		s.names = map[symbol]string{}
	}
	if _, ok := s.names[sym]; !ok {
		if len(s.table) > utf8.MaxRune-firstSymbol {
			return unknownWords
		}
		s.names[sym] = string(firstSymbol + rune(len(s.table)))
		s.table = append(s.table, sym)
	}
	return s.names[sym]
}

// at returns the symbol for a character, or the zero symbol.
func (s *symbols) at(char rune) symbol {
	if i := int(char - firstSymbol); i >= 0 && i < len(s.table) {
		return s.table[i]
	}
	return symbol{}
}

// either returns text that is a or b.
func (s *symbols) either(a, b string) string {
	if a == b {
		return a
	}
	return s.name(symbol{choiceSymbol, a, b})
}

// firstChoice returns the character of the first choice in text, if any.
func (s *symbols) firstChoice(text string) (string, symbol) {
	for _, char := range text {
		if sym := s.at(char); sym.kind == choiceSymbol {
			return string(char), sym
		}
	}
	return "", symbol{}
}

// decide settles the first choice in text both ways.
func (r *reader) decide(text string) (a, b string, found bool) {
	char, choice := r.symbols.firstChoice(text)
	if char == "" || !r.spend(2*len(text)) {
		return "", "", false
	}
	return r.replace(text, char, choice.text), r.replace(text, char, choice.other), true
}

// replace is strings.ReplaceAll, paid for before it allocates.
func (r *reader) replace(text, old, replacement string) string {
	if !r.spend(strings.Count(text, old) * len(replacement)) {
		return unknown
	}
	return strings.ReplaceAll(text, old, replacement)
}

// each transforms every text that the choices in text can make.
func (r *reader) each(text string, transform func(string) string) string {
	var walk func(string, int) string
	walk = func(text string, depth int) string {
		a, b, found := r.decide(text)
		switch {
		case !found:
			return transform(text)
		case depth == maxChoices:
			return transform(unknownWords)
		default:
			return r.symbols.either(walk(a, depth+1), walk(b, depth+1))
		}
	}
	return walk(text, 0)
}

// orElse returns text, with fallback wherever a choice makes it absent.
func (r *reader) orElse(text, fallback string) string {
	return r.each(text, func(text string) string {
		if text == absent {
			return fallback
		}
		return text
	})
}

func isSymbolic(char rune) bool { return char >= firstSymbol || char >= '\uE000' && char <= '\uE005' }

func isKnown(texts ...string) bool {
	return !slices.ContainsFunc(texts, func(text string) bool { return strings.ContainsFunc(text, isSymbolic) })
}

// startsUnknown reports whether not even the start of a text is known.
func startsUnknown(text string) bool {
	char, _ := utf8.DecodeRuneInString(strings.TrimSpace(text))
	return isSymbolic(char)
}
