package record

import (
	"slices"

	"github.com/perfspewd/perfspewd/internal/addrspace"
	"github.com/perfspewd/perfspewd/internal/attach"
	"github.com/perfspewd/perfspewd/internal/attach/hook"
	"github.com/perfspewd/perfspewd/internal/attach/probe"
	"github.com/perfspewd/perfspewd/internal/objfile"
	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/runtimes"
)

// probing has eBPF name the code of JITs that write no files.
type probing struct {
	session *attach.Session // Nil without the privilege, and once it is closed.
	loaded  chan struct{}
	// Neither of these matters unless code stays without a name.
	failure error
	log     *logbook
}

// loadProbes goes on in the background. command is what is about to run, if anything.
func (s *session) loadProbes(command []string) {
	p := &probing{loaded: make(chan struct{}), log: newLogbook()}
	options := attach.Options{Daemon: s.daemon, Log: p.log.Logger, Command: command, SkipDumped: true,
		Probes: probe.Options{Hurried: true}, SkipJVMs: len(s.PerfArgs) == 0}
	go func() {
		defer close(p.loaded)
		p.session, p.failure = attach.Start(options)
	}()
	s.probes = p
}

// follow returns once pid and its descendants are probed.
func (p *probing) follow(pid int) {
	if <-p.loaded; p.failure == nil {
		_, p.failure = p.session.Follow(pid)
	}
}

func (p *probing) close() {
	if <-p.loaded; p.session != nil {
		p.session.Close()
		p.session = nil
	}
}

// explainProbes says why eBPF left code without a name, if it could have named it.
func (s *session) explainProbes(p *profile.Profile, r *addrspace.Recording) {
	const leastPercent = 1
	causes := s.probes.log.sentences()
	if s.probes.failure != nil {
		causes = []string{s.probes.failure.Error()}
	}
	if len(causes) == 0 {
		return
	}
	var all, unnamed profile.Cost
	judge := profile.NewJudge(p)
	for _, sample := range p.Samples {
		if all.Add(sample.Cost()); judge.Charge(sample).Location.Tier == profile.Unnamed {
			unnamed.Add(sample.Cost())
		}
	}
	if unnamed.Percent(all) < leastPercent {
		return
	}
	seen := map[string]bool{}
	for space := range r.Spaces {
		for _, m := range space.Mappings {
			if !m.Exec || m.Fileless || seen[m.Path] {
				continue
			}
			if seen[m.Path] = true; s.tellsDebuggers(m.Path) {
				s.warn("code that is announced only to debuggers (LLVM ORC, numba, Julia) stays unnamed: %s", causes[0])
				return
			}
		}
	}
}

func (s *session) tellsDebuggers(path string) bool {
	// Such a runtime has its own cure. V8 has the hook too, but calls it only under a flag.
	if r := runtimes.Of(path); r != nil && r.Advise != nil {
		return false
	}
	file, err := objfile.OpenRegular(s.sources.root + path)
	if err != nil {
		return false
	}
	defer file.Close()
	return slices.ContainsFunc(hook.Find(file, s.sources.root, path), func(h hook.Hook) bool {
		return h.Kind == hook.GDB
	})
}
