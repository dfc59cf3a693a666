package runtimes

var ruby = Runtime{
	Name:     "ruby",
	Binaries: []string{"ruby", "ruby[0-9]*", "libruby*"},
	Switch:   switchRuby,
}

func switchRuby(h *Host) []Setting { return []Setting{before("RUBYOPT", "-r"+h.hooks+"/perf.rb", " ")} }
