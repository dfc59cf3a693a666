package runtimes

import "os"

var php = Runtime{
	Name:     "php",
	Binaries: []string{"php", "php[0-9]*", "php-fpm*", "php-cgi*", "opcache.so"},
	Switch:   switchPHP,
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
