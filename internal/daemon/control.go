package daemon

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/perfspewd/perfspewd/internal/text"
	"github.com/perfspewd/perfspewd/internal/wire"
)

// answerTime is how long a command waits for the daemon.
const answerTime = 10 * time.Second

type command string

const (
	commandStatus command = "status"
	commandRoom   command = "room"
	commandFlush  command = "flush"
	commandMode   command = "mode"
	commandLookup command = "lookup"
)

type request struct {
	Command command        `json:"command"`
	Mode    *wire.Mode     `json:"mode,omitempty"`
	Only    *regexp.Regexp `json:"only,omitempty"`
	Gently  bool           `json:"gently,omitempty"`
	PID     int            `json:"pid,omitempty"`
	Address text.Address   `json:"address,omitempty"`
}

type response struct {
	Error    string         `json:"error,omitempty"`
	Status   *Status        `json:"status,omitempty"`
	Room     *Room          `json:"room,omitempty"`
	Mode     *wire.Mode     `json:"mode,omitempty"`
	Only     *regexp.Regexp `json:"only,omitempty"`
	Location *Location      `json:"location,omitempty"`
}

// A Location is the function at an address.
type Location struct {
	Name  string       `json:"name"`
	Start text.Address `json:"start"`
	Size  uint64       `json:"size"`
	// Stack is innermost first, and empty if the address has no line.
	Stack []Position `json:"stack"`
}

// A Position is one level of inlining.
type Position struct {
	// Function is empty for the outermost level.
	Function string `json:"inlined,omitempty"`
	File     string `json:"file"`
	Line     uint32 `json:"line"`
	Column   uint32 `json:"column"`
}

// Control talks to a running daemon.
type Control struct {
	// Socket is found as a client finds it, if it is empty.
	Socket string
	// FlushTime, if set, is how long a flush may take.
	FlushTime time.Duration
}

// ErrNoAnswer means that a daemon listens, but did not answer.
var ErrNoAnswer = errors.New("no answer from the daemon")

func (c Control) call(req request) (resp response, err error) {
	conn, err := wire.Dial(c.Socket)
	if err != nil {
		return resp, err
	}
	defer conn.Close()
	if req.Command != commandFlush { // which takes as long as there is to write
		_ = conn.SetDeadline(time.Now().Add(answerTime))
	} else if c.FlushTime != 0 {
		_ = conn.SetDeadline(time.Now().Add(c.FlushTime))
	}
	body, err := json.Marshal(req)
	if err != nil {
		return resp, err
	}
	_, _ = conn.Write(wire.Frame{Type: wire.TypeRequest, Body: body}.Append(nil)) // a refusal is read below
	frame, err := wire.Read(conn)
	if err == nil && frame.Type == wire.TypeError {
		return resp, errors.New(string(frame.Body))
	} else if err == nil {
		err = json.Unmarshal(frame.Body, &resp)
	}
	if err != nil {
		return resp, fmt.Errorf("%w at %s (%w); see whether it is stopped, or its disk hangs",
			ErrNoAnswer, conn.RemoteAddr(), err)
	}
	if resp.Error != "" {
		return resp, errors.New(resp.Error)
	}
	return resp, nil
}

func field[T any](value *T, err error) (T, error) {
	if value == nil {
		return *new(T), cmp.Or(err, errors.New("the daemon's answer is incomplete"))
	}
	return *value, err
}

// Status describes the daemon and the user's producers.
func (c Control) Status() (Status, error) {
	resp, err := c.call(request{Command: commandStatus})
	return field(resp.Status, err)
}

// Room has the daemon measure the user's files, so that room that was freed is used at once.
func (c Control) Room() (Room, error) {
	resp, err := c.call(request{Command: commandRoom})
	return field(resp.Room, err)
}

// Flush returns once all that the user's producers have published is in the files.
func (c Control) Flush() error {
	_, err := c.call(request{Command: commandFlush})
	return err
}

// Setting returns what the user's producers record.
func (c Control) Setting() (Setting, error) {
	resp, err := c.call(request{Command: commandMode})
	mode, err := field(resp.Mode, err)
	return Setting{Mode: mode, Only: resp.Only}, err
}

// Set changes it.
func (c Control) Set(s Setting) error {
	_, err := c.call(request{Command: commandMode, Mode: &s.Mode, Only: s.Only, Gently: s.Gently})
	return err
}

// Lookup describes the function at an address of a running producer.
func (c Control) Lookup(pid int, addr text.Address) (Location, error) {
	resp, err := c.call(request{Command: commandLookup, PID: pid, Address: addr})
	return field(resp.Location, err)
}
