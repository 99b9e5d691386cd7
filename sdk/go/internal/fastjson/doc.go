// Package fastjson reads and writes common JSON several times faster than encoding/json does in WebAssembly,
// where each call of a function is dear and that package makes one for each byte.
//
// It has no errors and no opinions. It either gives exactly what encoding/json would, or declines, and
// the caller then asks encoding/json. It declines all bad input, and any type that has a say in its own JSON.
// Text that it reads must be UTF-8.
package fastjson
