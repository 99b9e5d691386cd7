;; A handler for contract 2.0.0 that makes garbage and catches an exception for every message, and
;; then drops it. One whose value starts with h hoards objects, with t throws, and with c throws and
;; catches for ever. Messages must have a key, a value and no headers.
(module
  (import "wasmill:plugin/host@2.0.0" "finish" (func $finish (param i32 i32 i32) (result i32)))
  (type $bytes (array (mut i8)))
  (type $link (struct (field (ref $bytes)) (field (ref null $link))))
  (tag $oops)
  (global $hoard (mut (ref null $link)) (ref.null $link))

  ;; The first 8 bytes stay 0. They are the success of `init`, and an answer of done with no output.
  (memory (export "memory") 2)
  (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32) (i32.const 1024))
  (func (export "wasmill:plugin/handler@2.0.0#init") (param i32 i32) (result i32) (i32.const 0))

  (func $keep (param $others (ref null $link))
    (global.set $hoard (struct.new $link (array.new_default $bytes (i32.const 20000)) (local.get $others))))

  (func $throw_and_catch
    (block $caught (try_table (catch $oops $caught) (throw $oops))))

  (func (export "wasmill:plugin/handler@2.0.0#handle") (param $pack i32) (param $length i32)
    (local $message i32) (local $value i32) (local $topic_length i32) (local $letter i32) (local $index i32)
    (local.set $message (i32.add (local.get $pack) (i32.const 4)))
    (loop $next
      (local.set $topic_length (i32.load offset=24 (local.get $message)))
      (if (i32.eq (local.get $topic_length) (i32.const -1)) (then (local.set $topic_length (i32.const 0))))
      (local.set $value
        (i32.add
          (i32.add (local.get $message) (i32.const 40))
          (i32.add (local.get $topic_length) (i32.load offset=28 (local.get $message)))))
      (local.set $letter (i32.load8_u (local.get $value)))
      (local.set $message (i32.add (local.get $value) (i32.load offset=32 (local.get $message))))

      (call $keep (ref.null $link))
      (call $throw_and_catch)
      (if (i32.eq (local.get $letter) (i32.const 0x68))
        (then (loop $more (call $keep (global.get $hoard)) (br $more))))
      (if (i32.eq (local.get $letter) (i32.const 0x74))
        (then (throw $oops)))
      (if (i32.eq (local.get $letter) (i32.const 0x63))
        (then (loop $again (call $throw_and_catch) (br $again))))

      (call $finish (local.get $index) (i32.const 0) (i32.const 8))
      (local.set $index (i32.add (local.get $index) (i32.const 1)))
      (br_if $next))))
