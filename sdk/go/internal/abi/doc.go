// Package abi owns the memory into which the engine writes: the arguments of exports, and the results of imports.
package abi
