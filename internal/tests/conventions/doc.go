// Package conventions tests the rules that span the tree: the direction of
// imports, and that the docs' links lead somewhere and their snippets are run.
package conventions
