// Command gojit does with the Go client what jit.c does with the C header.
package main

import (
	"bufio"
	"bytes"
	"fmt"
	"log"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/perfspewd/perfspewd/client"
	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/wire"
)

const size, hot, ret, slotSize = 128, 80, 85, 4096

var (
	lines = []client.Line{{Offset: ret, Line: 9}, {Line: 1}, {Offset: hot, Line: 7}}
	tier  = client.Tier{Name: "Opt", Extension: "lir", Opcodes: []string{"Prologue", "CountDown", "Return"}}

	c        *client.Client
	arena    []byte
	source   string
	recorder client.Recorder
	count    = new(atomic.Uint64)
	replays  bool
)

func address(slot int) uintptr { return uintptr(unsafe.Pointer(&arena[slot*slotSize])) }

// emit writes a function that counts rax, Go's first argument, down at hot.
func emit(slot int) []byte {
	code := arena[slot*slotSize:][:size]
	copy(code, bytes.Repeat([]byte{0x90}, size))
	copy(code[hot:], "\x48\xff\xc8\x75\xfb\xc3")
	return code
}

func record(code []byte, name string) error {
	recorder.Start(c, &tier, 1000)
	for i := range 3 {
		at := lines[(i+1)%3]
		offset := 1000 + int(at.Offset)
		if at.Offset == hot {
			recorder.EnterInline("inner", source, 3, 0)
		}
		recorder.Line(offset, source, int(at.Line), 0)
		recorder.LeaveInline()
		recorder.Op(offset, i, name)
		recorder.Node(offset, 40+i)
	}
	recorder.Pass("Lowering", []byte(`{"nodes":[40,41,42]}`))
	recorder.End(1000 + size)
	return recorder.Save(client.Name{Function: name}, code)
}

func cut(how string, code []byte) error {
	recorder.Start(c, &tier, 1000)
	if how == "ranges" {
		recorder.Range(1000+hot, "Trampoline")
		recorder.Wrapper(1000+size, "Spin")
		return recorder.SaveRanges(code)
	}
	for i := range 3 {
		recorder.Handler(1000+int(lines[(i+1)%3].Offset), i)
	}
	recorder.End(1000 + size)
	if how == "handlers" {
		return recorder.SaveRanges(code)
	}
	return recorder.Save(client.Name{Function: "Interpreter"}, code)
}

func loadNumbered(c *client.Client, n uint64, size int) error {
	name := "f" + strconv.FormatUint(n, 10)
	return c.LoadFunction(&client.Function{Name: name, Addr: uintptr(1+n) << 28, Code: bytes.Repeat([]byte{byte(n)}, size), IR: []byte(name),
		Lines: debuginfo.Table{Entries: []debuginfo.Entry{{Line: 1, File: client.IRFile}}}})
}

func replay(c *client.Client) {
	for n := range count.Load() {
		if replays {
			_ = loadNumbered(c, n, 64)
		}
	}
}

//go:noinline
func run_jit_code(slot, ms int) uint64 { //nolint:revive // the tests look for the C name
	entry := new(address(slot))
	start := wire.Now()
	for end := cpuTime() + int64(ms)*1e6; cpuTime() < end; {
		(*(*func(int))(unsafe.Pointer(&entry)))(1000000)
	}
	fmt.Print(*entry, " ", start, " ")
	return wire.Now()
}

func cpuTime() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now)
	return now.Nano()
}

func obey(verb string, a int, word, rest string) (n int64, err error) {
	b, _ := strconv.Atoi(word)
	if rest != "" {
		source = rest
	}
	switch verb {
	case "open":
		c, err = client.Open(client.Options{Replay: replay})
		arena, _ = unix.Mmap(-1, 0, 1<<20, unix.PROT_READ|unix.PROT_WRITE|unix.PROT_EXEC, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	case "load":
		err = c.LoadLines(word, emit(a), source, lines)
	case "record":
		err = record(emit(a), word)
	case "frameless":
		code := emit(a)
		copy(code, "\x55\x31\xed")
		copy(code[ret:], "\x5d\xc3")
		err = c.LoadFunction(&client.Function{Name: word, Code: code, CFI: []byte("\x41\x0e\x10\x86\x02\x02\x55\x0e\x08\xc6")})
	case "caller":
		err = c.Load(word, append(arena[a*slotSize:a*slotSize], "\x55\x48\x89\xe5\xe8\xf7\x0f\x00\x00\x5d\xc3"...))
	case "ranges", "handlers", "interpreter":
		err = cut(verb, emit(a))
	case "run":
		n = int64(run_jit_code(a, b))
	case "move":
		copy(arena[b*slotSize:], arena[a*slotSize:][:size])
		err = c.Move(address(a), address(b), nil)
	case "unload":
		err = c.Unload(address(a))
	case "address":
		n = int64(address(a))
	case "doom":
		var timer int32
		event := [16]int32{2: int32(unix.SIGKILL)} // a struct sigevent
		_, _, _ = unix.Syscall(unix.SYS_TIMER_CREATE, unix.CLOCK_MONOTONIC, uintptr(unsafe.Pointer(&event)), uintptr(unsafe.Pointer(&timer)))
		_, _, _ = unix.Syscall6(unix.SYS_TIMER_SETTIME, uintptr(timer), 0, uintptr(unsafe.Pointer(&unix.ItimerSpec{Value: unix.Timespec{Nsec: int64(a)}})), 0, 0, 0)
		return obey("burst", 100000, word, "")
	case "burst":
		pause, _ := strconv.Atoi(rest)
		for range a {
			if pause > 0 {
				_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(pause)*int64(time.Microsecond))), nil)
			}
			if loadNumbered(c, count.Load(), b) != nil {
				n++
			}
			count.Add(1)
		}
	case "threads":
		var all sync.WaitGroup
		for range 8 {
			all.Go(func() {
				for range a {
					_ = loadNumbered(c, count.Add(1)-1, 64)
				}
			})
		}
		all.Wait()
	case "flush":
		err = c.Flush()
	case "mode":
		n = int64(c.Mode())
	case "pid":
		n = int64(os.Getpid())
	case "close":
		err = c.Close()
	case "replay":
		replays = true
	case "count":
		fd, _ := unix.Open(word, unix.O_RDWR, 0)
		var page []byte
		if page, err = unix.Mmap(fd, 0, 8, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err == nil {
			count = (*atomic.Uint64)(unsafe.Pointer(&page[0]))
		}
	default:
		log.Fatal("unknown command ", verb)
	}
	return n, err
}

func main() {
	for in := bufio.NewScanner(os.Stdin); in.Scan(); {
		var verb, word, rest string
		var a int
		_, _ = fmt.Sscan(in.Text(), &verb, &a, &word, &rest)
		n, err := obey(verb, a, word, rest)
		if err != nil {
			n = -1
		}
		fmt.Println(n)
	}
}
