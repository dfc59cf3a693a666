package record

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/internal/perfdata/sampler"
)

// findPerf returns a perf that runs and may sample, or else the cause and the cure.
func findPerf() (string, error) {
	const cure = "install it: `apt install linux-perf` (Debian), " +
		"`apt install linux-tools-$(uname -r)` (Ubuntu) or `dnf install perf`"
	perf, err := exec.LookPath("perf")
	if err != nil {
		return "", errors.New("--perf-arg needs perf, which is not on the PATH; " + cure)
	}
	// Ubuntu's perf is a script, which fails without the running kernel's tools.
	if output, err := exec.Command(perf, "version").CombinedOutput(); err != nil {
		line, _, _ := bytes.Cut(bytes.TrimSpace(output), []byte("\n"))
		return "", fmt.Errorf("%s does not run (%w: %s); %s", perf, err, line, cure)
	}
	if size, _ := unix.Getxattr(perf, "security.capability", nil); size > 0 {
		return perf, nil // It may do what we may not.
	}
	return perf, explainDenial(sampler.Try(), paranoia())
}

func paranoia() int {
	setting, _ := os.ReadFile("/proc/sys/kernel/perf_event_paranoid")
	level, _ := strconv.Atoi(strings.TrimSpace(string(setting)))
	return level
}

func explainDenial(err error, paranoid int) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, unix.EACCES) && paranoid > 2:
		return fmt.Errorf("kernel.perf_event_paranoid is %d, which forbids sampling; "+
			"run `sudo sysctl kernel.perf_event_paranoid=2` on the host", paranoid)
	case errors.Is(err, os.ErrPermission):
		return fmt.Errorf("a seccomp filter or a security module forbids perf_event_open (%w); "+
			"start the container with --cap-add PERFMON", err)
	}
	return fmt.Errorf("this kernel or sandbox has no perf events (%w); "+
		"use a virtual machine or a runc container on a kernel with CONFIG_PERF_EVENTS", err)
}

func noexec(dir string) bool {
	var stat unix.Statfs_t
	return unix.Statfs(dir, &stat) == nil && stat.Flags&unix.ST_NOEXEC != 0
}

// hasCapability reports whether the host's kernel grants us the capability,
// which root in a user namespace lacks.
func hasCapability(capability uint) bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	users, _ := os.ReadFile("/proc/self/uid_map")
	return err == nil && sets[capability/32].Effective&(1<<(capability%32)) != 0 &&
		bytes.Contains(users, []byte("4294967295"))
}
