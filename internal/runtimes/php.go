package runtimes

import (
	"os"
	"regexp"
)

var php = Runtime{
	Name:        "php",
	Binaries:    []string{"php", "php[0-9]*", "php-fpm*", "php-cgi*", "opcache.so"},
	Switch:      switchPHP,
	OwnSwitches: []string{"opcache.jit_debug"},
	Advise:      advisePHP,

	Parse: forms(
		form{"TRACE-", regexp.MustCompile(`^TRACE-\d+\$(?P<name>.*)\$\d+$`), "Trace"},
		form{"JIT$$", regexp.MustCompile(`^JIT\$\$(?P<name>.+)$`), "Stub"},
		form{"JIT$", regexp.MustCompile(`^JIT\$(?P<name>.+)$`), "JIT"},
	),
	Compiler: Work{Symbols: []string{"zend_jit_compile", "zend_jit_op_array", "zend_compile", "compile_file",
		"zend_optimize"}},
	Collector: Work{Symbols: []string{"zend_gc_collect_cycles"}},
}

func switchPHP(h *Host) Switch {
	const variable = "PHP_INI_SCAN_DIR"
	user, set := os.LookupEnv(variable)
	if set && user == "" { // PHP then reads no folder at all.
		return setting(Setting{variable, h.hooks})
	}
	// An empty entry stands for the folder that it reads by default.
	return setting(Setting{variable, user + ":" + h.hooks})
}

func advisePHP(h *Host, gap Gap) string {
	if gap.Bare >= worthAWord && gap.Bare > gap.Unnamed {
		return "PHP names only the functions that its JIT has compiled; turn that on with opcache.jit, " +
			"opcache.jit_buffer_size and opcache.enable_cli"
	}
	return h.unswitched(gap, "PHP's compiled code", "", "add the bits 0x30 to opcache.jit_debug")
}
