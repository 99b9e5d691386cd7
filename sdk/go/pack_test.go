package wasmill

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"
)

const none = uint32(0xFFFFFFFF)

// layout joins numbers and strings as the contract does. An int is a u32.
func layout(parts ...any) []byte {
	var joined []byte
	for _, part := range parts {
		switch part := part.(type) {
		case string:
			joined = append(joined, part...)
		case int:
			joined = binary.LittleEndian.AppendUint32(joined, uint32(part))
		default:
			joined, _ = binary.Append(joined, binary.LittleEndian, part)
		}
	}
	return joined
}

func threeMessages() []byte {
	return layout(3,
		int64(7), int64(1700000000123), 2, 1, 6, 1, 5, 3, "orders", "k", 1, 2, "a", "12", 1, none, "b", 0, 0, "value",
		int64(8), int64(math.MinInt64), 3, 4, none, none, none, 0,
		int64(9), int64(0), 0, 1, 1, 0, 0, 0, "t",
	)
}

// served returns the messages that a handler was given, if finish returns false at the index `last`.
func served(t *testing.T, s *server, pack []byte, owned bool, last uint32) []Message {
	t.Helper()
	var seen []Message
	s.handle = func(message Message) ([]Output, error) {
		if !bytes.Equal(handling, message.Value) {
			t.Errorf("numbers would be looked up in %q", handling)
		}
		seen = append(seen, message)
		return nil, Reject("%d", message.Offset)
	}
	s.serve(pack, owned, func(index uint32, answer []byte) bool {
		if int(index) != len(seen)-1 {
			t.Errorf("answer %d came after %d calls", index, len(seen))
		}
		if want := appendAnswer(nil, nil, Reject("%d", seen[index].Offset)); !bytes.Equal(answer, want) {
			t.Errorf("answer %d is %q", index, answer)
		}
		return index != last
	})
	return seen
}

func TestMessagesKeepAbsentApartFromEmptyAndOutliveTheirPack(t *testing.T) {
	pack := threeMessages()
	got := served(t, &server{}, pack, false, 2)
	clear(pack)
	want := []Message{
		{
			Topic: "orders", Partition: 2, Offset: 7, Timestamp: time.UnixMilli(1700000000123).UTC(), Attempt: 1,
			Key: []byte("k"), Value: []byte("value"), Headers: []Header{{"a", []byte("12")}, {"b", nil}, {"", []byte{}}},
		},
		{Topic: "orders", Partition: 3, Offset: 8, Attempt: 4},
		{Topic: "t", Offset: 9, Timestamp: time.UnixMilli(0).UTC(), Attempt: 1, Key: []byte{}, Value: []byte{}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v", got)
	}
}

func TestAPackEndsWhenFinishSaysSoAndTheNextStartsAfresh(t *testing.T) {
	var s server
	for _, last := range []uint32{0, 1, 2} {
		if got := served(t, &s, threeMessages(), false, last); len(got) != int(last)+1 || got[0].Offset != 7 {
			t.Errorf("ending at %d gave %v", last, got)
		}
	}
}

func TestALargeValueIsCopiedOnlyIfItsPackWillBeReused(t *testing.T) {
	for _, owned := range []bool{true, false} {
		pack := layout(1, int64(0), int64(0), 0, 1, 1, none, 1000, 0, "t", strings.Repeat("v", 1000))
		value := served(t, &server{}, pack, owned, 0)[0].Value
		if shared := &value[999] == &pack[len(pack)-1]; shared != owned || cap(value) != 1000 {
			t.Errorf("owned: %v, shared: %v, capacity: %d", owned, shared, cap(value))
		}
	}
}

func TestOutputsAreLaidOutAsTheContractSays(t *testing.T) {
	got := appendAnswer(nil, []Output{
		{},
		{Key: []byte{}, Value: []byte{}, Partition: new(int32(math.MinInt32))},
		{
			Topic: "t\xff", Partition: new(int32(3)), Timestamp: time.UnixMilli(5), Key: []byte("k"), Value: []byte("value"),
			Headers: []Header{{"\xff", []byte("12")}, {"b", nil}, {"", []byte{}}},
		},
	}, nil)
	want := layout(0, 3,
		int64(math.MinInt64), int32(math.MinInt32), none, none, none, 0,
		int64(math.MinInt64), int32(math.MinInt32+1), none, 0, 0, 0,
		int64(5), 3, 4, 1, 5, 3, "t\uFFFD", "k", 3, 2, "\uFFFD", "12", 1, none, "b", 0, 0, "value",
	)
	if !bytes.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFailuresAreLaidOutAsTheContractSays(t *testing.T) {
	for err, want := range map[error][]byte{
		errors.New("\xff"):                       layout(1, none, 3, "\uFFFD"),
		Retry("soon").After(0):                   layout(1, 0, 4, "soon"),
		Reject("no"):                             layout(2, none, 2, "no"),
		Unavailable("down").After(math.MaxInt64): layout(3, none-1, 4, "down"),
	} {
		if got := appendAnswer(nil, []Output{{}}, err); !bytes.Equal(got, want) {
			t.Errorf("%v gave %q", err, got)
		}
	}
}
