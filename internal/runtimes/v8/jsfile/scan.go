package jsfile

import (
	"bytes"
	"errors"
	"io"

	"github.com/tdewolff/parse/v2"
	"github.com/tdewolff/parse/v2/js"
)

// maxDepth is far more than V8's parser has stack for. It bounds the way from a function to the top.
const maxDepth = 4096

var errBrackets = errors.New("its brackets do not match")

type scopeKind uint8

const (
	block     scopeKind = iota // Also a function's body, and the script.
	members                    // An object or a class.
	group                      // Parentheses, square brackets, or a template's.
	condition                  // The parentheses of if, for and the like.
	shortBody                  // The expression after an arrow.
)

// A scope is an open bracket.
type scope struct {
	kind      scopeKind
	start     int
	function  *Function // That which ends with the scope.
	questions int       // Of conditionals whose colon is to come.
	classes   []int     // The starts of those whose body is to come.

	// parameters is the start of the last parentheses within the scope. In
	// TypeScript, returnType says that a type has begun after them.
	parameters         int
	returnType, inCase bool
}

type scanner struct {
	*File
	types  bool
	scopes []scope

	last               js.TokenType
	lastStart, lastEnd int
	newline            bool // Since the last token.
	operand            bool // The last token can end an expression.
	statement          bool // A statement can start here.
	closed             scopeKind
}

func scan(f *File, types bool) error {
	s := scanner{File: f, types: types, scopes: []scope{{}}, statement: true}
	input := parse.NewInputBytes(f.units)
	if bytes.HasPrefix(f.units, []byte("#!")) {
		line, _, _ := bytes.Cut(f.units, []byte("\n"))
		input.Move(len(line))
		input.Skip()
	}
	for lexer := js.NewLexer(input); ; {
		token, text := lexer.Next()
		if (token == js.DivToken || token == js.DivEqToken) && !s.operand {
			token, text = lexer.RegExp()
		}
		switch token {
		case js.WhitespaceToken, js.CommentToken:
		case js.LineTerminatorToken, js.CommentLineTerminatorToken:
			s.newline = true
		case js.ErrorToken:
			if err := lexer.Err(); !errors.Is(err, io.EOF) {
				return err
			}
			if s.endShortBodies(js.SemicolonToken); len(s.scopes) != 1 {
				return errBrackets
			}
			return nil
		default:
			end := input.Offset()
			if s.take(token, end-len(text), end); len(s.scopes) == 0 || len(s.scopes) > maxDepth {
				return errBrackets
			}
		}
	}
}

func (s *scanner) top() *scope { return &s.scopes[len(s.scopes)-1] }

func (s *scanner) open(kind scopeKind, start int, fn *Function) {
	s.scopes = append(s.scopes, scope{kind: kind, start: start, function: fn})
}

func (s *scanner) close(end int) {
	top := s.top()
	if top.function != nil {
		top.function.End = end
	}
	s.closed, s.scopes = top.kind, s.scopes[:len(s.scopes)-1]
}

func (s *scanner) add(kind Kind, start int) *Function {
	fn := &Function{Kind: kind, Start: start}
	s.Functions = append(s.Functions, fn)
	return fn
}

func (s *scanner) take(token js.TokenType, start, end int) {
	if (s.last == js.DotToken || s.last == js.OptChainToken) && js.IsIdentifierName(token) {
		token = js.IdentifierToken
	}
	if s.last != js.ArrowToken {
		s.endShortBodies(token)
	}
	top := s.top()
	if s.last == js.ClassToken && (js.IsIdentifier(token) || token == js.ExtendsToken || token == js.OpenBraceToken) {
		top.classes = append(top.classes, s.lastStart)
	}
	operand, statement := false, false
	switch token {
	case js.OpenParenToken:
		s.openParen(start)
	case js.OpenBracketToken, js.TemplateStartToken:
		s.open(group, start, nil)
	case js.OpenBraceToken:
		s.openBrace(start)
		statement = s.top().kind == block
	case js.CloseParenToken:
		opened := top.start
		if s.close(end); len(s.scopes) > 0 && !s.top().returnType {
			s.top().parameters = opened
		}
		operand, statement = s.closed != condition, s.closed == condition
	case js.CloseBraceToken, js.CloseBracketToken, js.TemplateEndToken:
		s.close(end)
		operand, statement = s.closed != block, s.closed == block
	case js.ArrowToken:
		s.arrow()
	case js.QuestionToken:
		top.questions++
	case js.ColonToken:
		statement = s.colon()
	case js.CaseToken:
		top.inCase = top.kind == block
	case js.SemicolonToken, js.ElseToken, js.DoToken, js.TryToken, js.CatchToken, js.FinallyToken:
		statement, top.returnType = true, false
	case js.IncrToken, js.DecrToken:
		operand = s.operand
	case js.NotToken:
		operand = s.types && s.operand && !s.newline
	default:
		operand = isOperand(token)
	}
	if token == js.AwaitToken && s.last == js.ForToken {
		token = js.ForToken
	}
	s.last, s.lastStart, s.lastEnd = token, start, end
	s.newline, s.operand, s.statement = false, operand, statement
}

func isOperand(token js.TokenType) bool {
	switch token {
	case js.StringToken, js.TemplateToken, js.RegExpToken, js.PrivateIdentifierToken,
		js.ThisToken, js.SuperToken, js.NullToken, js.TrueToken, js.FalseToken:
		return true
	}
	return js.IsIdentifier(token) || js.IsNumeric(token)
}

func (s *scanner) openParen(start int) {
	kind := group
	switch s.last {
	case js.IfToken, js.ForToken, js.WhileToken, js.WithToken, js.SwitchToken, js.CatchToken:
		if s.top().kind != members { // There they are the names of methods.
			kind = condition
		}
	default:
		if s.operand || s.last == js.OptChainToken {
			s.parens = append(s.parens, start)
		}
	}
	s.open(kind, start, nil)
}

func (s *scanner) openBrace(start int) {
	top := s.top()
	afterType := top.returnType && (s.operand || s.last == js.VoidToken || s.last == js.CloseBraceToken ||
		s.last == js.GtToken || s.last == js.GtGtToken || s.last == js.GtGtGtToken)
	switch classes := len(top.classes); {
	case s.last == js.ArrowToken:
		top.kind = block
	case classes > 0 && s.last != js.ExtendsToken:
		class := s.add(Class, top.classes[classes-1])
		top.classes = top.classes[:classes-1]
		s.open(members, start, class)
	case afterType || s.last == js.CloseParenToken && s.closed != condition && (!s.newline || s.isHead(top)):
		top.returnType = false
		s.open(block, start, s.add(Plain, top.parameters))
	case s.statement || s.operand && s.last != js.LetToken || s.newline && s.last == js.ReturnToken:
		s.open(block, start, nil)
	default:
		s.open(members, start, nil)
	}
}

// isHead tells a function's head from a call that a block follows on the next line.
func (s *scanner) isHead(in *scope) bool {
	name := s.WordBefore(in.parameters)
	star, _ := s.after("*", name.Offset)
	return in.kind == members || name.Text == "function" || s.WordBefore(star).Text == "function"
}

func (s *scanner) arrow() {
	top, start := s.top(), s.lastStart
	if s.last == js.CloseParenToken || top.returnType {
		start = top.parameters
	}
	top.returnType = false
	s.open(shortBody, start, s.add(Arrow, s.withAsync(start)))
}

// colon reports whether a statement follows.
func (s *scanner) colon() bool {
	switch top := s.top(); {
	case top.questions > 0:
		top.questions--
	case top.inCase:
		top.inCase = false
		return true
	case s.types && s.last == js.CloseParenToken:
		top.returnType = true
	default:
		return top.kind == block
	}
	return false
}

// endShortBodies ends the arrow functions whose expression the next token is no part of.
func (s *scanner) endShortBodies(next js.TokenType) {
	for top := s.top(); top.kind == shortBody; top = s.top() {
		switch next {
		case js.CommaToken, js.SemicolonToken, js.CloseParenToken, js.CloseBracketToken, js.CloseBraceToken,
			js.TemplateMiddleToken, js.TemplateEndToken:
		case js.ColonToken:
			if top.questions > 0 || s.types && s.last == js.CloseParenToken && !s.colonIsDue() {
				return
			}
		default:
			ended := s.operand || s.last == js.CloseBraceToken
			if !s.newline || !ended || len(top.classes) > 0 || !startsStatement(next) {
				return
			}
		}
		closed := s.closed
		s.close(s.lastEnd)
		s.closed = closed
	}
}

// colonIsDue reports whether a conditional around the open arrow functions lacks its colon.
func (s *scanner) colonIsDue() bool {
	i := len(s.scopes) - 1
	for s.scopes[i].kind == shortBody && s.scopes[i].questions == 0 {
		i--
	}
	return s.scopes[i].questions > 0
}

// startsStatement reports whether a token on a new line cannot continue an expression.
func startsStatement(token js.TokenType) bool {
	switch token {
	case js.InToken, js.InstanceofToken, js.TemplateToken:
		return false
	case js.IncrToken, js.DecrToken, js.NotToken, js.BitNotToken:
		return true
	}
	return js.IsIdentifierName(token) || isOperand(token)
}
