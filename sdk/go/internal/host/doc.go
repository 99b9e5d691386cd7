// Package host is the engine's `host` and `state` interfaces, and stand-ins for them in native builds.
package host
