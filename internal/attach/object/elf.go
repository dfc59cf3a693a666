package object

import (
	"errors"
	"fmt"

	"github.com/perfspewd/perfspewd/debuginfo"
	"github.com/perfspewd/perfspewd/internal/objfile"
	"github.com/perfspewd/perfspewd/internal/objfile/ehframe"
)

func parseELF(data []byte) ([]Function, error) {
	var functions []Function
	o, err := objfile.NewObject(data)
	if err == nil {
		functions, err = functionsOf(o)
	}
	if err != nil {
		return nil, fmt.Errorf("corrupt ELF object: %w", err)
	}
	if len(functions) == 0 {
		return nil, nil
	}
	for _, addr := range o.Fixups() {
		if f := find(functions, addr); f != nil && f.Bytes != nil {
			f.Fixups = append(f.Fixups, uint32(addr-f.Addr))
		}
	}
	return functions, errors.Join(addUnwind(o, functions), addLines(o, functions))
}

func functionsOf(o *objfile.Object) ([]Function, error) {
	definitions, err := o.Functions()
	if err != nil {
		return nil, err
	}
	functions := make([]Function, len(definitions))
	for i, d := range definitions {
		functions[i] = Function{Name: d.Name, Addr: d.Start, Size: d.Size, Bytes: d.Code}
	}
	return arrange(functions)
}

func addUnwind(o *objfile.Object, functions []Function) error {
	fdes, err := o.FDEs(functions[0].Addr)
	if err != nil {
		return fmt.Errorf("corrupt unwind data: %w", err)
	}
	for _, fde := range fdes {
		f := find(functions, fde.Start)
		if fde.Start == 0 { // PHP counts from the start of its code
			f, fde.Start = &functions[0], functions[0].Addr
		}
		if f != nil && f.Addr == fde.Start {
			f.EHFrame, _ = ehframe.Build([]ehframe.FDE{fde}, fde.Start)
		}
	}
	return nil
}

// addLines fills in every function's line table, or none.
func addLines(o *objfile.Object, functions []Function) (err error) {
	if o.HasSource("JIT code") { // PHP gives each function line 1 of some file.
		return nil
	}
	tables := make([]debuginfo.Table, len(functions))
	for i, f := range functions {
		if tables[i], err = o.Table(f.Addr, f.Size); err != nil {
			return fmt.Errorf("corrupt DWARF: %w", err)
		}
	}
	for i := range functions {
		functions[i].Lines = tables[i]
	}
	return nil
}
