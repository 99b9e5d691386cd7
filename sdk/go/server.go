package wasmill

// A larger answer is rare, so its buffer is left to the collector.
const maxKeptAnswer = 64 << 10

// server runs a handler on packs. It keeps what one pack can reuse from the one before.
type server struct {
	handle handleFunc
	reader packReader
	answer []byte
}

// serve answers the messages of a pack in order, until finish returns false.
func (s *server) serve(pack []byte, owned bool, finish func(index uint32, answer []byte) bool) {
	s.reader.open(pack, owned)
	var message Message
	for index := uint32(0); s.reader.next(&message); index++ {
		handling = message.Value
		outputs, err := s.handle(message)
		answer := appendAnswer(s.answer[:0], outputs, err)
		handling = nil
		if cap(answer) <= maxKeptAnswer {
			s.answer = answer
		}
		if !finish(index, answer) {
			break
		}
	}
	s.reader.close()
}
