package record

import (
	"fmt"
	"math"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"
)

// A logbook keeps the first warning of each kind that a part logs. A daemon's
// log would be noise amid the command's own output.
type logbook struct {
	*zap.Logger
	entries *observer.ObservedLogs
}

func newLogbook() *logbook {
	core, entries := observer.New(zap.WarnLevel)
	const forEver = math.MaxInt64 / 2
	return &logbook{zap.New(zapcore.NewSamplerWithOptions(core, forEver, 1, 0)), entries}
}

// sentences returns the warnings in plain words.
func (l *logbook) sentences() (all []string) {
	for _, entry := range l.entries.All() {
		sentence, fields := entry.Message, entry.ContextMap()
		if pid, ok := fields["pid"]; ok {
			sentence = fmt.Sprintf("process %v: %s", pid, sentence)
		}
		if cause, ok := fields["error"]; ok {
			sentence += fmt.Sprint(": ", cause)
		}
		all = append(all, sentence)
	}
	return all
}
