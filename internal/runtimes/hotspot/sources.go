package hotspot

import (
	"fmt"
	"os"
	"path/filepath"
)

// sourceRoots are where the JVMTI agent looks for sources. A file must have one
// name, whether the agent or the walker tells of its code.
type sourceRoots []string

func usualRoots(pid int) (roots sourceRoots) {
	cwd, err := os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid))
	if err != nil {
		return nil
	}
	for _, name := range []string{".", "src", "src/main/java", "src/test/java", "src/main/kotlin", "src/main/scala"} {
		if root, err := filepath.EvalSymlinks(filepath.Join(cwd, name)); err == nil {
			roots = append(roots, root)
		}
	}
	return roots
}

// find returns the path of pkg/Class.java, which stays relative if no root has it.
func (roots sourceRoots) find(name string) string {
	for _, root := range roots {
		if _, err := os.Stat(root + "/" + name); err == nil {
			return root + "/" + name
		}
	}
	return name
}
