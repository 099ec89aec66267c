package userdata

import (
	"go/scanner"
	"go/token"
	"math"
	"strconv"
)

// maxExpressionBytes also bounds the depth of the parser and of evaluation.
const maxExpressionBytes = 1024

// Expression is a maxPodsExpression in the part of CEL that such formulas use:
// integer arithmetic, comparisons, logic and the conditional operator.
type Expression struct {
	// Source is the place that set the expression, as in [Sourced].
	Source string
	root   *term
}

// Eval computes the expression from nodeadm's default_enis, ips_per_eni and
// max_pods. It returns false where nodeadm falls back to maxPods: when the
// arithmetic fails or the result is not a positive 32-bit number.
func (e *Expression) Eval(defaultENIs, ipsPerENI, maxPods int64) (int64, bool) {
	pods, ok := e.root.eval([3]int64{defaultENIs, ipsPerENI, maxPods})
	if !ok || pods <= 0 || pods > math.MaxInt32 {
		return 0, false
	}
	return pods, true
}

// term is a node of an expression. Booleans evaluate to 0 or 1.
type term struct {
	op       token.Token // INT, IDENT, IF or a binary operator
	number   int64       // the constant, or the index of the variable
	operands []*term
	boolean  bool
}

func (t *term) eval(variables [3]int64) (int64, bool) {
	if t.op == token.INT {
		return t.number, true
	}
	if t.op == token.IDENT {
		return variables[t.number], true
	}
	x, xOK := t.operands[0].eval(variables)
	y, yOK := t.operands[1].eval(variables)
	switch t.op {
	case token.IF:
		if x == 0 {
			y, yOK = t.operands[2].eval(variables)
		}
		return y, xOK && yOK
	case token.LAND, token.LOR:
		// In CEL a deciding operand on either side hides an error on the other.
		deciding := asNumber(t.op == token.LOR)
		if xOK && x == deciding || yOK && y == deciding {
			return deciding, true
		}
		return 1 - deciding, xOK && yOK
	default:
		result, ok := operate(t.op, x, y)
		return result, ok && xOK && yOK
	}
}

// operate applies a binary operator, failing on overflow as CEL does.
func operate(op token.Token, x, y int64) (int64, bool) {
	switch op {
	case token.ADD:
		return x + y, (x+y > x) == (y > 0)
	case token.SUB:
		return x - y, (x-y < x) == (y > 0)
	case token.MUL:
		return x * y, x == 0 || x*y/x == y && (x != -1 || y != math.MinInt64)
	case token.QUO, token.REM:
		if y == 0 || x == math.MinInt64 && y == -1 {
			return 0, false
		}
		if op == token.QUO {
			return x / y, true
		}
		return x % y, true
	case token.EQL:
		return asNumber(x == y), true
	case token.NEQ:
		return asNumber(x != y), true
	case token.LSS:
		return asNumber(x < y), true
	case token.LEQ:
		return asNumber(x <= y), true
	case token.GTR:
		return asNumber(x > y), true
	default:
		return asNumber(x >= y), true
	}
}

func asNumber(truth bool) int64 {
	if truth {
		return 1
	}
	return 0
}

// parseExpression returns nil for text outside the supported part of CEL.
func parseExpression(text, source string) *Expression {
	if len(text) > maxExpressionBytes {
		return nil
	}
	var p expressionParser
	p.scanner.Init(token.NewFileSet().AddFile("", -1, len(text)), []byte(text), nil, 0)
	p.next()
	root := p.conditional()
	if p.failed || p.token != token.EOF || root.boolean {
		return nil
	}
	return &Expression{Source: source, root: root}
}

// expressionParser borrows Go's scanner: the supported operators have the same
// spelling and precedence in both languages, and only "?" is foreign to it.
type expressionParser struct {
	scanner scanner.Scanner
	token   token.Token
	text    string
	failed  bool
}

func (p *expressionParser) next() {
	_, p.token, p.text = p.scanner.Scan()
	if p.token == token.SEMICOLON && p.text == "\n" {
		p.next()
	}
}

func (p *expressionParser) require(ok bool) { p.failed = p.failed || !ok }

func (p *expressionParser) conditional() *term {
	condition := p.binary(1)
	if p.token != token.ILLEGAL || p.text != "?" {
		return condition
	}
	p.next()
	then := p.binary(1)
	p.require(p.token == token.COLON)
	p.next()
	otherwise := p.conditional()
	p.require(condition.boolean && then.boolean == otherwise.boolean)
	return &term{op: token.IF, operands: []*term{condition, then, otherwise}, boolean: then.boolean}
}

func (p *expressionParser) binary(precedence int) *term {
	left := p.operand()
	for op := p.token; op.Precedence() >= precedence; op = p.token {
		p.next()
		left = p.combine(op, left, p.binary(op.Precedence()+1))
	}
	return left
}

func (p *expressionParser) combine(op token.Token, left, right *term) *term {
	result := &term{op: op, operands: []*term{left, right}, boolean: true}
	p.require(left.boolean == right.boolean)
	switch op {
	case token.ADD, token.SUB, token.MUL, token.QUO, token.REM:
		p.require(!left.boolean)
		result.boolean = false
	case token.LAND, token.LOR:
		p.require(left.boolean)
	case token.EQL, token.NEQ, token.LSS, token.LEQ, token.GTR, token.GEQ:
	default:
		p.failed = true
	}
	return result
}

func (p *expressionParser) operand() *term {
	kind, text := p.token, p.text
	p.next()
	switch kind {
	case token.LPAREN:
		inner := p.conditional()
		p.require(p.token == token.RPAREN)
		p.next()
		return inner
	case token.SUB:
		return p.combine(token.SUB, &term{op: token.INT}, p.operand())
	case token.NOT:
		return p.combine(token.EQL, &term{op: token.INT, boolean: true}, p.operand())
	case token.IDENT:
		index, ok := map[string]int64{"default_enis": 0, "ips_per_eni": 1, "max_pods": 2}[text]
		p.require(ok)
		return &term{op: token.IDENT, number: index}
	default:
		number, err := strconv.ParseInt(text, 10, 64)
		p.require(kind == token.INT && err == nil)
		return &term{op: token.INT, number: number}
	}
}
