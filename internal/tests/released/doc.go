// Package released tests that what users stored with the last release still opens,
// and that the clients which they copied still work.
package released
