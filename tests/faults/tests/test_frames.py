import unittest

from faults.rig.frames import HEAD_BYTES, FrameScanner


class Frames(unittest.TestCase):
    def test_each_head_is_found_once_however_the_stream_is_cut(self):
        frames = [b"first", bytes(range(256)) * 3, b"", b"x" * HEAD_BYTES, b"last"]
        stream = b"".join(len(frame).to_bytes(4) + frame for frame in frames)
        for size in range(1, len(stream) + 1):
            scanner = FrameScanner()
            heads = [head for at in range(0, len(stream), size) for head in scanner.heads(stream[at : at + size])]
            self.assertEqual(heads, [frame[:HEAD_BYTES] for frame in frames], size)
