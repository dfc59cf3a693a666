package report

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/json"
	"html/template"
	"io"
	"io/fs"
	"strings"

	"golang.org/x/sync/errgroup"
)

//go:embed page/*.html page/*.css page/*.js
var pageFiles embed.FS

// script joins the page's modules, which one file cannot import. So no two of
// them may declare the same name, and only main.js does anything as it loads.
func script() (string, error) {
	names, err := fs.Glob(pageFiles, "page/*.js")
	if err != nil {
		return "", err
	}
	var joined strings.Builder
	for _, name := range names {
		module, err := pageFiles.ReadFile(name)
		if err != nil {
			return "", err
		}
		for line := range strings.Lines(string(module)) {
			if !strings.HasPrefix(line, "import ") {
				joined.WriteString(strings.TrimPrefix(line, "export "))
			}
		}
	}
	return joined.String(), nil
}

// WriteHTML writes the self-contained page.
func (r *Report) WriteHTML(w io.Writer) error {
	page, err := template.ParseFS(pageFiles, "page/page.html")
	if err != nil {
		return err
	}
	css, err := pageFiles.ReadFile("page/page.css")
	if err != nil {
		return err
	}
	compiledCSS, err := pageFiles.ReadFile("page/compiled.css")
	if err != nil {
		return err
	}
	code, err := script()
	if err != nil {
		return err
	}
	// The tree and the code are the slow parts, and nothing before them in the file needs them.
	var sorting errgroup.Group
	sorting.Go(func() error { r.tree(); return nil })
	var compiled *pageCode
	sorting.Go(func() error { compiled = r.pageCode(); return nil })
	defer sorting.Wait() //nolint:errcheck // It has none.

	hash := sha256.Sum256([]byte(code))
	bw := bufio.NewWriterSize(w, 1<<16)
	err = page.Execute(bw, struct {
		Command, Headline, Start, ScriptHash string
		Seconds                              float64
		Notices                              []string
		CSS                                  template.CSS
	}{
		Command: cmp.Or(r.bundle.Caption(), "profile"), Headline: r.headline(), Notices: r.notices(),
		Start: r.judge.Start.UTC().Format("2006-01-02 15:04 UTC"), Seconds: r.judge.Duration.Seconds(),
		ScriptHash: base64.StdEncoding.EncodeToString(hash[:]), CSS: template.CSS(append(css, compiledCSS...)),
	})
	if err != nil {
		return err
	}
	data, chargeOf := r.pageData()
	// The encoder escapes <, > and &, so no name can end the script element.
	_, _ = bw.WriteString(`<script id="data" type="application/json">`) // Flush returns the first error.
	if err := json.NewEncoder(bw).Encode(data); err != nil {
		return err
	}
	_, _ = bw.WriteString("</script>\n" + `<script id="numbers" type="text/plain">`)
	if err := r.writeNumbers(bw, data, chargeOf); err != nil {
		return err
	}
	_ = sorting.Wait()
	_, _ = bw.WriteString("</script>\n" + `<script id="code" type="application/json">`)
	if err := json.NewEncoder(bw).Encode(compiled); err != nil {
		return err
	}
	_, _ = bw.WriteString("</script>\n" + `<script type="module">` + code + "</script>\n</body>\n</html>\n")
	return bw.Flush()
}
