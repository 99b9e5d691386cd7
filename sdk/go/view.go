package wasmill

import (
	"encoding/json"
	"slices"

	"wasmill/internal/fastjson"
)

// View is a JSON object whose fields are parsed only when asked for. A field that is not set or removed keeps
// its bytes and its place. Pass it to [Output.WithJSON] to write it.
//
// A key matches exactly, with its case, however it is escaped in the message.
type View struct {
	source  []byte
	members []fastjson.Member
}

// View checks the whole value, and finds its top-level fields. A tombstone, or a value that is not a JSON
// object, is rejected. The view shares the value's bytes, so do not change them while it is in use.
func (m Message) View() (*View, error) {
	if err := m.checkText(); err != nil {
		return nil, err
	}
	members, ok := fastjson.Members(m.Value)
	if ok {
		return &View{source: m.Value, members: members}, nil
	}
	if err := json.Unmarshal(m.Value, new(json.RawMessage)); err != nil {
		return nil, Reject("the value is not the expected JSON: %w", err)
	}
	return nil, Reject("the value is not a JSON object")
}

// Has reports whether there is a field with this key, even if it is null.
func (v *View) Has(key string) bool { return v.last(key) >= 0 }

// Get decodes a field into target, as [Message.JSON] does a whole value. Of a repeated key it reads the last.
// A missing field leaves target as it is, and one that does not fit is rejected.
func (v *View) Get(key string, target any) error {
	index := v.last(key)
	if index < 0 {
		return nil
	}
	if err := unmarshal(v.members[index].Value, target, v.source); err != nil {
		return Reject("the field %q is not the expected JSON: %w", key, err)
	}
	return nil
}

// Set replaces a field in its place, or adds it at the end. It writes value as [Output.WithJSON] does,
// and rejects one that has no JSON form.
func (v *View) Set(key string, value any) error {
	text, err := marshal(value, origin{text: v.source, isField: true, key: key})
	if err != nil {
		return Reject("the field %q cannot be written as JSON: %w", key, err)
	}
	key = validUTF8(key)
	for index := range v.members {
		if member := &v.members[index]; string(member.Name) == key {
			member.Value = text
			v.removeFrom(index+1, key)
			return nil
		}
	}
	quoted, _ := fastjson.Marshal(key)
	v.members = append(v.members, fastjson.Member{Name: []byte(key), Key: quoted, Value: text})
	return nil
}

// Remove removes each field with this key.
func (v *View) Remove(key string) { v.removeFrom(0, validUTF8(key)) }

// MarshalJSON returns the object, with no space between its fields. It never fails.
func (v View) MarshalJSON() ([]byte, error) {
	size := len("{}")
	for index := range v.members {
		size += len(v.members[index].Key) + len(v.members[index].Value) + len(":,")
	}
	text := append(make([]byte, 0, size), '{')
	for index := range v.members {
		if index > 0 {
			text = append(text, ',')
		}
		text = append(text, v.members[index].Key...)
		text = append(text, ':')
		text = append(text, v.members[index].Value...)
	}
	return append(text, '}'), nil
}

// last returns -1 if no field has this key.
func (v *View) last(key string) int {
	key = validUTF8(key)
	index := len(v.members) - 1
	for index >= 0 && string(v.members[index].Name) != key {
		index--
	}
	return index
}

func (v *View) removeFrom(start int, key string) {
	kept := slices.DeleteFunc(v.members[start:], func(member fastjson.Member) bool { return string(member.Name) == key })
	v.members = v.members[:start+len(kept)]
}
