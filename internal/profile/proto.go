package profile

import (
	"encoding/binary"
	"errors"
)

// Field numbers of pprof's profile.proto.
const (
	profileSampleType, profileSample, profileMapping, profileLocation, profileFunction = 1, 2, 3, 4, 5
	profileString, profileTime, profileDuration, profilePeriodType, profileComment     = 6, 9, 10, 11, 13

	typeName, typeUnit                            = 1, 2
	sampleLocations, sampleValues, sampleLabel    = 1, 2, 3
	labelKey, labelString, labelNumber, labelUnit = 1, 2, 3, 4
	mappingID, mappingLimit, mappingFile          = 1, 3, 5
	mappingHasFunctions, mappingHasInlineFrames   = 7, 10
	locationID, locationMapping, locationAddress  = 1, 2, 3
	locationLine, lineFunction, lineNumber        = 4, 1, 2
	functionID, functionName, functionSystemName  = 1, 2, 3
	functionFile, functionStartLine               = 4, 5
)

// Protocol buffers' wire types.
const wireNumber, wireBytes = 0, 2

// What a pprof file says in labels and comments. A merge by pprof keeps both.
const (
	processLabel, threadLabel, pidLabel, tidLabel = "process", "thread", "pid", "tid"
	runLabel, timeLabel, tierLabel, kindLabel     = "run", "time", "tier", "kind"
	stackLabel, stackCut                          = "stack", "cut"

	userOnlyComment = "The kernel was not sampled."
	// pprof does not print a comment that starts with #.
	cutsComment        = "#Cut stacks have the label stack=cut."
	compilationComment = "#compiled " // Then the run, the pid, microseconds and the symbol.
)

// message is an encoded protocol buffer. pprof's own package holds a whole
// profile as objects, which takes several times the memory that we have.
type message []byte

// number appends a field, unless it is 0.
func (m message) number(field int, value uint64) message {
	if value == 0 {
		return m
	}
	return binary.AppendUvarint(append(m, byte(field<<3|wireNumber)), value)
}

func (m message) bytes(field int, value []byte) message {
	return append(binary.AppendUvarint(append(m, byte(field<<3|wireBytes)), uint64(len(value))), value...)
}

var errMalformed = errors.New("not a pprof file")

// A field has either a number or bytes.
type field struct {
	id     uint64
	number uint64
	bytes  message
	packed bool
}

// fields calls visit with each field. pprof's messages have only the two wire types.
func (m message) fields(visit func(field) error) error {
	for len(m) > 0 {
		tag, n := binary.Uvarint(m)
		if n <= 0 {
			return errMalformed
		}
		value, size := binary.Uvarint(m[n:])
		if size <= 0 {
			return errMalformed
		}
		m = m[n+size:]
		f := field{id: tag >> 3, packed: tag&7 == wireBytes}
		switch {
		case f.id != 0 && tag&7 == wireNumber:
			f.number = value
		case f.id != 0 && f.packed && value <= uint64(len(m)):
			f.bytes, m = m[:value], m[value:]
		default:
			return errMalformed
		}
		if err := visit(f); err != nil {
			return err
		}
	}
	return nil
}

// numbers returns the number fields of a message, by their field number.
func (m message) numbers() (numbers [6]uint64, err error) {
	err = m.fields(func(f field) error {
		if f.id < uint64(len(numbers)) {
			numbers[f.id] = f.number
		}
		return nil
	})
	return numbers, err
}

// appendTo appends the values of a repeated number, packed or not.
func (f field) appendTo(values []uint64) ([]uint64, error) {
	if !f.packed {
		return append(values, f.number), nil
	}
	for m := f.bytes; len(m) > 0; {
		value, n := binary.Uvarint(m)
		if n <= 0 {
			return nil, errMalformed
		}
		values, m = append(values, value), m[n:]
	}
	return values, nil
}
