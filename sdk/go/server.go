package wasmill

// A larger answer is rare, so its buffer is left to the collector.
const maxKeptAnswer = 64 << 10

// server runs a handler on packs. It keeps what one pack can reuse from the one before.
type server struct {
	handler
	reader packReader
	answer []byte
}

// serve answers the messages of a pack in order, until finish returns false.
func (s *server) serve(pack []byte, owned bool, finish func(index uint32, answer []byte) bool) {
	s.answerEach(s.handle, pack, owned, finish)
}

// serveTimer is serve for a pack whose message stands for a timer that is due.
func (s *server) serveTimer(pack []byte, owned bool, finish func(index uint32, answer []byte) bool) {
	s.answerEach(s.handleTimer, pack, owned, finish)
}

func (s *server) answerEach(handle handleFunc, pack []byte, owned bool, finish func(index uint32, answer []byte) bool) {
	s.reader.open(pack, owned)
	var message Message
	for index := uint32(0); s.reader.next(&message); index++ {
		handling = message.Value
		outputs, err := handle(message)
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

// serveBatch handles all messages of a pack in one call, and then answers for each or for all.
func (s *server) serveBatch(pack []byte, owned bool, finish func(index uint32, answer []byte) bool) {
	s.reader.open(pack, owned)
	messages := make([]Message, s.reader.left)
	for index := range messages {
		s.reader.next(&messages[index])
	}
	// The messages are copies, so the collector can free the pack while the handler runs.
	s.reader.close()

	results, err := s.handleBatch.call(messages)
	answer := s.answer
	if results == nil {
		answer = appendAnswer(answer[:0], nil, err)
		finish(allMessages, answer)
	}
	for index, result := range results {
		answer = appendAnswer(answer[:0], result.Outputs, result.Err)
		finish(uint32(index), answer)
	}
	if cap(answer) <= maxKeptAnswer {
		s.answer = answer
	}
}
