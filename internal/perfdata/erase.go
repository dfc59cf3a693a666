package perfdata

import (
	"bytes"
	"cmp"
	"errors"
	"os"
)

// EraseCommand overwrites the command line in the header of a recording.
func EraseCommand(path string) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	return cmp.Or(eraseCommand(file), file.Close())
}

func eraseCommand(file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	f, err := Open(file, info.Size())
	if err != nil {
		return err
	}
	command := f.features[featureCmdline]
	if len(command) == 0 {
		return nil
	}
	// The features follow the records, but in a pipe they are the first of them.
	const pipeHeader = 16 << 20
	end := f.data.offset + f.data.size
	header := section{end, uint64(f.size) - end}
	if f.Pipe {
		header = section{0, min(uint64(f.size), pipeHeader)}
	}
	data, err := f.read(header)
	if err != nil {
		return err
	}
	at := bytes.Index(data, command)
	if at < 0 {
		return errors.New("its command line cannot be erased")
	}
	_, err = file.WriteAt(make([]byte, len(command)), int64(header.offset)+int64(at))
	return err
}
