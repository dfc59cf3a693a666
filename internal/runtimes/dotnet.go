package runtimes

var dotnet = Runtime{
	Name:     "dotnet",
	Binaries: []string{"libcoreclr.so", "libclrjit.so"},
	Switch:   switchDotnet,
}

func switchDotnet(*Host) []Setting {
	// With stubs in blocks, as by default, it tears its dump.
	return []Setting{unlessSet("DOTNET_PerfMapEnabled", "1"), unlessSet("DOTNET_PerfMapStubGranularity", "2")}
}
