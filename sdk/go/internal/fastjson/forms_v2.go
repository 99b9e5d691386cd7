//go:build goexperiment.jsonv2

package fastjson

import (
	"encoding"
	jsonv2 "encoding/json/v2"
	"reflect"
)

// newerForms are what encoding/json also honours when it is built on encoding/json/v2.
var newerForms = []reflect.Type{
	reflect.TypeFor[jsonv2.MarshalerTo](),
	reflect.TypeFor[jsonv2.UnmarshalerFrom](),
	reflect.TypeFor[encoding.TextAppender](),
}
