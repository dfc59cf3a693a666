package record

import (
	"errors"
	"time"

	"github.com/perfspewd/perfspewd/internal/inject"
)

// finish stops perf and fills the bundle. collect gathers a process's files,
// and each of drains brings files up to date once perf has stopped.
func (s *session) finish(collect func([]inject.Process) error, drains ...func()) (*Result, error) {
	slow := time.AfterFunc(3*time.Second, func() { s.Notify(`writing the profile; Ctrl-\ gives up`) })
	defer slow.Stop()

	// Whatever perf wrote before it failed is still worth having.
	perfErr := s.stopSampling()
	for _, drain := range drains {
		drain()
	}
	s.stopDaemon()
	s.explain = s.explainGaps
	result, err := s.build(collect)
	return result, errors.Join(perfErr, err)
}
