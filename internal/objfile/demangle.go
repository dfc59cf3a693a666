package objfile

import (
	"regexp"
	"strings"

	"github.com/ianlancetaylor/demangle"
)

// Demangle spells a C++ or Rust symbol without its parameters, and drops a
// symbol's version. A template's instances then share a name that fits a table.
func Demangle(symbol string) string {
	if name, stub := strings.CutSuffix(symbol, "@plt"); stub {
		return filter(name, demangle.NoParams, demangle.NoTemplateParams) + "@plt"
	}
	if at := strings.IndexByte(symbol, '@'); at > 0 && versioned.MatchString(symbol) {
		symbol = symbol[:at]
	}
	return filter(symbol, demangle.NoParams, demangle.NoTemplateParams)
}

// versioned matches a symbol such as malloc@@GLIBC_2.2.5.
var versioned = regexp.MustCompile(`^[\w.$]+@@?[A-Z]+_[\w.]+$`)

// Signature spells a symbol with its parameters, which tell a JIT's specializations apart.
func Signature(symbol string) string {
	if !isMangled(symbol) {
		return symbol
	}
	return abiTags.ReplaceAllString(filter(symbol), "")
}

// abiTags hold numba's hash of its compiler flags, which is longer than most names.
var abiTags = regexp.MustCompile(`\[abi:[^\]]*\]`)

func demangleLikePerf(symbol string) string { return filter(symbol, demangle.NoParams) }

func isMangled(name string) bool {
	return strings.HasPrefix(name, "_Z") || strings.HasPrefix(name, "_R")
}

func filter(symbol string, options ...demangle.Option) (plain string) {
	const maxLengthLog2 = 12 // A short symbol can stand for an enormous name.
	if len(symbol) > 1<<maxLengthLog2 || !isMangled(symbol) || strings.Contains(symbol, " ") {
		return symbol
	}
	defer func() {
		if recover() != nil {
			plain = symbol
		}
	}()
	return demangle.Filter(symbol, append(options, demangle.MaxLength(maxLengthLog2))...)
}
