package wasmill

import (
	"fmt"
	"unicode/utf8"

	"wasmill/internal/host"
)

// Store is the name of one of the subscription's stores, which holds named values for each message key.
// A call sees those of its own message's key, and its changes count only if it succeeds.
//
//	const visits = wasmill.Store("visits")
//
// The engine ends a call that breaks a rule, as with an unknown store, a value over max_value or a message
// without a key. A name that is not UTF-8 is a panic.
type Store string

// Get returns the value with this name, and whether there is one. The bytes belong to the caller.
func (s Store) Get(name string) (value []byte, ok bool) {
	value = host.Get(checkName(string(s)), checkName(name))
	return value, value != nil
}

// GetJSON decodes the value into target, which it leaves as it is if there is none. A value that does not fit
// rejects the message. In an `any`, a long number that a float64 would round is a json.Number.
func (s Store) GetJSON(name string, target any) (ok bool, err error) {
	value, _ := s.Get(name)
	return readJSON(value, target, "the stored value")
}

// Put stores a copy of value, and the store's ttl counts from here. A nil value is absent, so it deletes.
func (s Store) Put(name string, value []byte) {
	if value == nil {
		s.Delete(name)
		return
	}
	host.Put(checkName(string(s)), checkName(name), value)
}

// PutJSON stores the JSON form of value, as [Output.WithJSON] writes it. A value that has none is rejected.
func (s Store) PutJSON(name string, value any) error {
	output, err := Output{}.WithJSON(value)
	if err != nil {
		return err
	}
	s.Put(name, output.Value)
	return nil
}

// Delete removes the value with this name, if there is one.
func (s Store) Delete(name string) {
	host.Delete(checkName(string(s)), checkName(name))
}

// Table is the name of one of the subscription's tables, which holds the latest value for each key of a topic.
type Table string

// Get returns the value for key, and whether there is one. A nil key has none. The bytes belong to the caller.
func (t Table) Get(key []byte) (value []byte, ok bool) {
	if key == nil {
		return nil, false
	}
	value = host.Lookup(checkName(string(t)), key)
	return value, value != nil
}

// GetJSON decodes the value for key into target, as [Store.GetJSON] does.
func (t Table) GetJSON(key []byte, target any) (ok bool, err error) {
	value, _ := t.Get(key)
	return readJSON(value, target, "the table's value")
}

func readJSON(value []byte, target any, what string) (ok bool, err error) {
	if value == nil {
		return false, nil
	}
	if !utf8.Valid(value) {
		return false, Reject("%s is not UTF-8", what)
	}
	// Whatever writes the result will not have this text in which to look up a long number's digits.
	if err := unmarshalKeeping(true, value, target, value); err != nil {
		return false, Reject("%s is not the expected JSON: %w", what, err)
	}
	return true, nil
}

// checkName does not repair a name as validUTF8 would, since two names could then become one.
func checkName(name string) string {
	if !utf8.ValidString(name) {
		panic(fmt.Sprintf("the name %q is not UTF-8", name))
	}
	return name
}
