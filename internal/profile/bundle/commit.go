package bundle

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
)

// Commit swaps the draft's files for those of the earlier bundle, and touches
// nothing else in the destination. On an error, the earlier bundle is as it was.
func (d *Draft) Commit() (*Bundle, error) {
	os.Remove(d.Path(reserveFile))
	own, err := os.OpenRoot(d.Dir)
	if err != nil {
		return nil, err
	}
	defer own.Close()
	added, old := d.finished(own), d.replaceable()
	for name := range added {
		if _, err := d.home.Lstat(name); !errors.Is(err, fs.ErrNotExist) && old[name] == "" {
			return nil, d.taken(name)
		}
	}
	if _, err := Open(d.Home()); err != nil && exists(filepath.Join(d.Home(), ManifestFile)) {
		return nil, d.taken(ManifestFile)
	}

	b := &Bundle{Dir: d.Home(), Manifest: d.Manifest}
	b.Files = maps.Clone(added)
	var dropped []string
	for name, mark := range old {
		if d.earlier != nil && added[name] == "" && (!d.NoSources || !isSource(name)) {
			b.Files[name] = mark
		} else {
			dropped = append(dropped, name)
		}
	}
	if err := d.Write(ManifestFile, writeJSON(&b.Manifest)); err != nil {
		return nil, err
	}
	if err := d.swap(dropped, slices.Sorted(maps.Keys(added))); err != nil {
		return nil, err
	}
	if d.Private != "" {
		for name := range b.Files {
			_ = d.home.Chmod(name, 0o600) // Those that are kept may be another user's.
		}
	}
	d.held, d.made = false, nil
	if d.earlier == nil || exists(d.Raw()) { // Killed recordings are earlier ones too.
		for _, draft := range drafts(d.Home()) {
			os.RemoveAll(draft)
		}
	}
	return b, nil
}

// replaceable returns the fingerprints of our files in the destination.
func (d *Draft) replaceable() map[string]string {
	earlier, err := Open(d.Home())
	if err != nil {
		return nil
	}
	return earlier.ours(d.home)
}

// finished returns the fingerprints of the draft's files that belong in the bundle.
func (d *Draft) finished(own *os.Root) map[string]string {
	files := map[string]string{}
	for _, top := range append([]string{JITDir, SourceDir, spareSourceDir}, topFiles...) {
		for _, name := range filesIn(own, top) {
			if d.adopt(own, name) {
				files[name] = fingerprint(own, name)
			}
		}
	}
	return files
}

// swap moves the old files out before the manifest changes, and the new ones in
// after it. So even if we are killed, the manifest lists all that is there.
func (d *Draft) swap(dropped, added []string) (err error) {
	var done [][2]string
	move := func(from, to string) {
		if err == nil {
			if err = d.home.Rename(from, to); err == nil {
				done = append(done, [2]string{from, to})
			}
		}
	}
	draft, mode := filepath.Base(d.Dir), d.fileMode()
	err = os.MkdirAll(d.Path(replacedDir), 0o700)
	if exists(filepath.Join(d.Home(), ManifestFile)) {
		dropped = append(dropped, ManifestFile)
	}
	for i, name := range dropped {
		move(name, path.Join(draft, replacedDir, strconv.Itoa(i)))
	}
	for _, name := range dropped {
		d.prune(name)
	}
	for _, name := range append([]string{ManifestFile}, added...) {
		_ = d.home.Chmod(path.Join(draft, name), mode) // Some file systems have no modes.
		if err == nil {
			err = d.home.MkdirAll(path.Dir(name), folderMode(mode))
		}
		move(path.Join(draft, name), name)
	}
	if err != nil {
		for _, moved := range slices.Backward(done) {
			err = errors.Join(err, d.home.MkdirAll(path.Dir(moved[0]), folderMode(mode)), d.home.Rename(moved[1],
				moved[0]))
		}
	}
	return err
}

// prune removes the folders that a file has left empty.
func (d *Draft) prune(name string) {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if info, err := d.home.Lstat(dir); err != nil || !info.IsDir() || d.home.Remove(dir) != nil {
			return
		}
	}
}
