//go:build !goexperiment.jsonv2

package fastjson

import "reflect"

var newerForms []reflect.Type
