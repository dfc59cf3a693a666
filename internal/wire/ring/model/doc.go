// Package model holds a model of the ring for the spin model checker. Tests on
// x86-64, and emulators that run on it, cannot show a fault of memory ordering.
package model
