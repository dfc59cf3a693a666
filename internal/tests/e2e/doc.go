// Package e2e has only tests. They run the real daemon, real producers and real
// perf as processes, and kill them for real. The producers emit x86-64 code.
package e2e
