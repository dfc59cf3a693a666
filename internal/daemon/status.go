package daemon

import (
	"debug/elf"
	"os"
	"slices"
	"time"

	"github.com/perfspewd/perfspewd/internal/daemon/spewer"
	"github.com/perfspewd/perfspewd/internal/wire"
)

// maxExited is how many exited producers a status lists.
const maxExited = 100

// Status is the daemon as one user sees it.
type Status struct {
	PID    int       `json:"pid"`
	Socket string    `json:"socket"`
	Dir    string    `json:"dir"`
	Mode   wire.Mode `json:"mode"`
	// Producers are those that exited most recently, then those that run.
	Producers []ProducerStatus `json:"producers"`
	// Totals cover every producer since the daemon started.
	Totals Totals `json:"totals"`
}

// Totals add up producers.
type Totals struct {
	Producers int `json:"producers"`
	Counts
}

// Counts say what has been written, and how many functions or other records have not.
type Counts struct {
	Functions uint64 `json:"functions"`
	Bytes     int64  `json:"bytes"`
	Lost      uint64 `json:"lost"`
	// Waited is how long the rings were too full for the next record.
	Waited time.Duration `json:"waited_ns"`
}

func (t *Totals) add(producers int, c Counts) {
	t.Producers += producers
	t.Functions, t.Bytes, t.Lost = t.Functions+c.Functions, t.Bytes+c.Bytes, t.Lost+c.Lost
	t.Waited += c.Waited
}

// ProducerStatus describes one process.
type ProducerStatus struct {
	PID          int    `json:"pid"`
	UID          int    `json:"uid"`
	Command      string `json:"command"`
	Architecture string `json:"architecture"`
	Running      bool   `json:"running"`
	Counts
	// Files start with the dump.
	Files []string `json:"files"`
	// Failing says that its files cannot be written at present.
	Failing bool `json:"failing"`
	// Error is the latest, if there has been one.
	Error string `json:"error,omitempty"`
}

// Room is how much more can be written.
type Room struct {
	// Disk is the free space of the directory's file system, in bytes.
	Disk  int64         `json:"disk"`
	Users []spewer.Room `json:"users"`
}

var architectures = map[elf.Machine]string{elf.EM_X86_64: "x86-64", elf.EM_AARCH64: "arm64", elf.EM_RISCV: "riscv64"}

func (p *Producer) status() ProducerStatus {
	stats := p.out.Stats()
	s := ProducerStatus{PID: p.PID(), UID: p.process.UID, Command: p.process.Command, Architecture: architectures[p.machine],
		Running: !p.process.Exited(), Files: stats.Files, Failing: stats.Err != nil,
		Counts: Counts{stats.Functions, stats.Bytes, stats.Lost, time.Duration(p.waited.Load())}}
	if stats.Err != nil {
		s.Error = stats.Err.Error()
	} else if last := p.lastError.Load(); last != nil {
		s.Error = *last
	}
	return s
}

func (d *Daemon) status(viewer int) Status {
	d.refresh(viewer)
	var open []ProducerStatus
	for _, p := range d.producersSeenBy(viewer) {
		open = append(open, p.status())
	}
	s := Status{PID: os.Getpid(), Socket: d.Socket(), Dir: d.Dir(), Mode: d.settingOf(viewer).Mode, Producers: []ProducerStatus{}}

	d.mu.Lock()
	defer d.mu.Unlock()
	for uid, u := range d.users {
		if sees(viewer, uid) {
			s.Totals.add(u.forgotten.Producers, u.forgotten.Counts)
		}
	}
	for _, p := range d.exited {
		// One that closed just now is in both lists.
		if sees(viewer, p.UID) && !slices.ContainsFunc(open, func(o ProducerStatus) bool { return o.Files[0] == p.Files[0] }) {
			s.Producers = append(s.Producers, p)
		}
	}
	s.Producers = append(s.Producers, open...)
	for _, p := range s.Producers {
		s.Totals.add(1, p.Counts)
	}
	return s
}

// retire moves a closed producer to the list of exited ones.
func (d *Daemon) retire(p ProducerStatus) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.producers, p.PID)
	if d.exited = append(d.exited, p); len(d.exited) > maxExited {
		d.user(d.exited[0].UID).forgotten.add(1, d.exited[0].Counts)
		d.exited = slices.Delete(d.exited, 0, 1)
	}
}

// forgetExited drops an exited producer whose files a late connection has opened again.
func (d *Daemon) forgetExited(dump string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.exited = slices.DeleteFunc(d.exited, func(p ProducerStatus) bool { return p.Files[0] == dump })
}
