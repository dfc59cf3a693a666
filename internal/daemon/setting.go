package daemon

import (
	"regexp"

	"go.uber.org/zap"

	"github.com/perfspewd/perfspewd/internal/daemon/spewer"
	"github.com/perfspewd/perfspewd/internal/wire"
)

// A Setting says what is recorded.
type Setting struct {
	Mode wire.Mode `json:"mode"`
	// Only, if set, matches the names of the functions whose IR and graphs are kept.
	Only *regexp.Regexp `json:"only,omitempty"`
	// Gently keeps root from replacing the settings that users chose for themselves.
	Gently bool `json:"-"`
}

// load adds as much of a function as the setting asks for.
func (s Setting) load(b *spewer.Batch, index uint64, f *wire.Function) error {
	switch {
	case s.Mode == wire.ModeOff:
		return nil
	case s.Mode == wire.ModeFunc:
		f.DropIR()
		f.Lines.Reset()
	case s.Only != nil && f.HasIR() && !s.Only.MatchString(f.Name):
		f.DropIR()
	}
	return b.Load(index, f)
}

func (d *Daemon) settingOf(uid int) Setting {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.settingLocked(uid)
}

func (d *Daemon) settingLocked(uid int) Setting {
	if u := d.users[uid]; u != nil && u.setting != nil {
		return *u.setting
	}
	return d.setting
}

// set changes the setting of all that a user sees.
func (d *Daemon) set(uid int, s Setting) {
	d.refresh(uid) // what was published under the old setting is written under it
	d.mu.Lock()
	old := d.settingLocked(uid)
	if privileged(uid) {
		d.setting = s
		for _, u := range d.users {
			if !s.Gently {
				u.setting = nil
			}
		}
	} else {
		d.user(uid).setting = &s
	}
	d.mu.Unlock()
	d.log.Info("mode set", zap.Stringer("mode", s.Mode), zap.Int("uid", uid))

	// Hot code is not compiled again, so only a replay can say more of it.
	var flags uint16
	if s.Mode > old.Mode || s.Mode >= wire.ModeIR && old.Only != nil {
		flags = wire.FlagMissed
	}
	for _, p := range d.producersSeenBy(uid) {
		for _, c := range p.connections() {
			c.sendMode(flags)
		}
	}
}
