package profile

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"github.com/ianlancetaylor/demangle"
)

const (
	anonymous = "(anonymous)"

	// trampolineTier's code only calls the interpreter, so that a stack shows
	// which function is being interpreted.
	trampolineTier = "Python"
	// executorTier's code has one name, whichever function it was compiled from.
	executorTier = "Python JIT"
)

// runtimeTiers hold generated code that serves all of a program's functions.
var runtimeTiers = []string{Unnamed, executorTier, "Interpreter", "Stub", "Builtin", "Handler", "BytecodeHandler"}

// A nameForm is how one runtime spells its symbols. The pattern's groups are
// tier, name, file and line, and all but name are optional.
type nameForm struct {
	pattern *regexp.Regexp
	tier    string            // If the pattern gives none.
	tiers   map[string]string // Words for the pattern's abbreviations.
}

var v8Tiers = map[string]string{"~": "Ignition", "^": "Sparkplug", "+": "Maglev", "*": "TurboFan"}

// nameForms is tried in order.
var nameForms = []nameForm{
	// V8. An o marks code that a running loop enters, and a quote code for one closure.
	{pattern: regexp.MustCompile(`^(?:JS|LazyCompile|Function|InterpretedFunction|Eval|Script):(?:o?(?P<tier>[~^+*]))?'?(?P<name>(?:[gs]et )?\S*?) (?P<file>(?:/|file:|node:).*):(?P<line>\d+):\d+$`), tier: "V8", tiers: v8Tiers},
	{pattern: regexp.MustCompile(`^(?:JS|LazyCompile|Function|InterpretedFunction|Eval|Script):(?:o?(?P<tier>[~^+*]))?'?(?P<name>.*) (?P<file>\S*):(?P<line>\d+):\d+$`), tier: "V8", tiers: v8Tiers},
	{pattern: regexp.MustCompile(`^(?:JS|Function):(?P<name>.*)-\d+-(?P<tier>liftoff|turbofan)$`), tiers: map[string]string{"liftoff": "Liftoff", "turbofan": "TurboFan"}},
	{pattern: regexp.MustCompile(`^(?P<tier>Builtin|BytecodeHandler|Handler|Stub|RegExp)[:.] ?(?P<name>.+)$`)},
	// HotSpot's interpreter has one symbol.
	{pattern: regexp.MustCompile(`^(?P<name>Interpreter): bytecode$`), tier: "Interpreter"},
	// Python.
	{pattern: regexp.MustCompile(`^py::(?P<name>jit:.*)$`), tier: executorTier},
	{pattern: regexp.MustCompile(`^py::(?P<name>[^:]*):(?P<file>.*)$`), tier: trampolineTier},
	// Ruby.
	{pattern: regexp.MustCompile(`^\[JIT\] (?P<name>[^@]+)(?:@(?P<file>.*):(?P<line>\d+))?$`), tier: "YJIT"},
	{pattern: regexp.MustCompile(`^(?i:zjit)::? ?(?P<name>[^@]+)(?:@(?P<file>.*):(?P<line>\d+))?$`), tier: "ZJIT"},
	// .NET: a return type, an assembly, the method and its tier.
	{pattern: regexp.MustCompile(`^.*? \[[^\] ]+\] (?P<name>.*::.*\))\[(?P<tier>\w+)\]$`)},
	{pattern: regexp.MustCompile(`^(?P<name>stub<\d+> .*)$`), tier: "Stub"},
	// PHP.
	{pattern: regexp.MustCompile(`^TRACE-\d+\$(?P<name>.*)\$\d+$`), tier: "Trace"},
	{pattern: regexp.MustCompile(`^JIT\$\$(?P<name>.+)$`), tier: "Stub"},
	{pattern: regexp.MustCompile(`^JIT\$(?P<name>.+)$`), tier: "JIT"},
	// Erlang.
	{pattern: regexp.MustCompile(`^\$?(?P<name>[\w.']+:\S+/\d+)(?:-CodeInfoPrologue)?$`), tier: "BeamAsm"},
	{pattern: regexp.MustCompile(`^\$?(?P<name>global::\w+)$`), tier: "Stub"},
	// PerfSpewer's convention, which our clients follow.
	{pattern: regexp.MustCompile(`^(?:(?P<tier>[A-Za-z][\w-]*): )?(?P<name>.+?)(?: \((?P<file>/.*?|[^()]*?):(?P<line>\d+)(?::\d+)?\))?$`), tier: "JIT"},
}

// A jitName is what a JIT's symbol says.
type jitName struct {
	tier string
	Identity
}

// jitName is parseName, once for each symbol: a function has many locations.
func (p *Profile) jitName(symbol string) jitName {
	name, ok := p.jitNames[symbol]
	if !ok {
		if p.jitNames == nil {
			p.jitNames = map[string]jitName{}
		}
		name.tier, name.Identity = parseName(symbol)
		p.jitNames[symbol] = name
	}
	return name
}

// parseName splits a JIT's symbol into its tier and the function it stands for.
func parseName(symbol string) (tier string, id Identity) {
	for _, form := range nameForms {
		match := form.pattern.FindStringSubmatch(symbol)
		if match == nil {
			continue
		}
		group := func(name string) string {
			if i := form.pattern.SubexpIndex(name); i >= 0 {
				return match[i]
			}
			return ""
		}
		id = Identity{Name: group("name"), Origin: strings.TrimPrefix(group("file"), "file://")}
		if id.Name == "" || id.Name == "*" {
			id.Name = anonymous
		}
		id.Line, _ = strconv.Atoi(group("line")) // 0 if there is none.
		tier = cmp.Or(form.tiers[group("tier")], group("tier"), form.tier)
		if tier == Native || tier == Kernel || tier == Unnamed {
			tier += " (JIT)"
		}
		return tier, id
	}
	return "JIT", Identity{Name: symbol}
}

// Demangle spells a C++ or Rust symbol without its parameters, and drops a
// symbol's version. A template's instances then share a name that fits a table.
func Demangle(symbol string) string {
	const maxLengthLog2 = 12 // A short symbol can stand for an enormous name.
	match := versioned.FindStringSubmatch(symbol)
	if match == nil {
		return symbol
	}
	return demangle.Filter(match[1], demangle.NoParams, demangle.NoTemplateParams, demangle.MaxLength(maxLengthLog2)) + match[2]
}

// versioned matches a linker's symbol, such as malloc@@GLIBC_2.2.5 or malloc@plt.
var versioned = regexp.MustCompile(`^([\w.$]+)(?:(@plt)|@@?[A-Z]+_[\w.]+)?$`)
