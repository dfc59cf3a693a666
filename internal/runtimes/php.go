package runtimes

import (
	"os"
	"regexp"
)

var php = Runtime{
	Name:     "php",
	Binaries: []string{"php", "php[0-9]*", "php-fpm*", "php-cgi*", "opcache.so"},
	Switch:   switchPHP,

	Parse: forms(
		form{"TRACE-", regexp.MustCompile(`^TRACE-\d+\$(?P<name>.*)\$\d+$`), "Trace"},
		form{"JIT$$", regexp.MustCompile(`^JIT\$\$(?P<name>.+)$`), "Stub"},
		form{"JIT$", regexp.MustCompile(`^JIT\$(?P<name>.+)$`), "JIT"},
	),
	Compiler:  Work{Symbols: []string{"zend_jit_compile", "zend_jit_op_array", "zend_compile", "compile_file", "zend_optimize"}},
	Collector: Work{Symbols: []string{"zend_gc_collect_cycles"}},
}

func switchPHP(h *Host) []Setting {
	const variable = "PHP_INI_SCAN_DIR"
	user, set := os.LookupEnv(variable)
	if set && user == "" { // PHP then reads no folder at all.
		return []Setting{{variable, h.hooks}}
	}
	// An empty entry stands for the folder that it reads by default.
	return []Setting{{variable, user + ":" + h.hooks}}
}
