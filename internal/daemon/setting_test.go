package daemon

import (
	"os"
	"testing"

	"go.uber.org/zap"

	"github.com/perfspewd/perfspewd/internal/wire"
)

func TestAGentleSettingLeavesAUsersOwn(t *testing.T) {
	d := &Daemon{users: map[int]*user{}, log: zap.NewNop()}
	owner, chooser, other := os.Geteuid(), os.Geteuid()+1, os.Geteuid()+2
	d.set(chooser, Setting{Mode: wire.ModeOff})
	d.set(owner, Setting{Mode: wire.ModeIR, Gently: true})
	if own, rest := d.settingOf(chooser).Mode, d.settingOf(other).Mode; own != wire.ModeOff || rest != wire.ModeIR {
		t.Errorf("the user who chose off has %v, and the others %v", own, rest)
	}
	d.set(owner, Setting{Mode: wire.ModeSrc})
	if own := d.settingOf(chooser).Mode; own != wire.ModeSrc {
		t.Errorf("after a plain setting, that user has %v", own)
	}
}
