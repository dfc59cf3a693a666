package record

import (
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/perfspewd/perfspewd/internal/addrspace"
	"github.com/perfspewd/perfspewd/internal/inject"
	"github.com/perfspewd/perfspewd/internal/profile"
	"github.com/perfspewd/perfspewd/internal/text"
)

// finish stops perf and fills the bundle. collect gathers a process's files,
// and each of drains brings files up to date once perf has stopped.
func (s *session) finish(collect func([]inject.Process) error, drains ...func()) (*Result, error) {
	slow := time.AfterFunc(3*time.Second, s.offerToGiveUp)
	defer slow.Stop()

	// Whatever perf wrote before it failed is still worth having.
	perfErr := s.stopSampling()
	for _, drain := range drains {
		drain()
	}
	s.stopDaemon()
	s.explain = func(p *profile.Profile, r *addrspace.Recording) {
		s.explainGaps(p)
		s.explainProbes(p, r)
	}
	result, err := s.build(func(processes []inject.Process) error {
		err := collect(processes)
		s.keepDumps = err != nil
		return err
	})
	s.keepDumps = s.keepDumps || err != nil
	return result, errors.Join(perfErr, err)
}

// offerToGiveUp ends the program at the next SIGQUIT. An earlier one was meant for the job.
func (s *session) offerToGiveUp() {
	quit := make(chan os.Signal, 1)
	signal.Notify(quit, syscall.SIGQUIT)
	s.Notify(`writing the profile; Ctrl-\ gives up`)
	<-quit
	os.RemoveAll(s.private)
	s.Notify("gave up; `perfspewd report " + text.ShellWord(s.Dir) + "` writes the profile later")
	os.Exit(128 + int(syscall.SIGQUIT))
}
