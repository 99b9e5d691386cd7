;; Searches JSON for numbers that a double would not write back as they are. Every message that is read
;; as JSON is searched, and the runtime's regular expressions take as long over it as its parser does.
(module
  (import "env" "memory" (memory 0))

  ;; A first look, 16 bytes at a time, that does not tell strings from numbers. Each odd number has
  ;; a digit before a point or an exponent, or is minus zero, or has 16 digits in a row.
  (func $may-have-odd-number (param $at i32) (param $end i32) (result i32)
    (local $bytes v128) (local $next v128) (local $digits v128) (local $others i32) (local $run i32)
    (local $zero v128) (local $ten v128) (local $point v128) (local $minus v128) (local $e v128) (local $lower-case v128)
    (local.set $zero (i8x16.splat (i32.const 0x30 (; 0 ;))))
    (local.set $ten (i8x16.splat (i32.const 10)))
    (local.set $point (i8x16.splat (i32.const 0x2e (; point ;))))
    (local.set $minus (i8x16.splat (i32.const 0x2d (; minus ;))))
    (local.set $e (i8x16.splat (i32.const 0x65 (; e ;))))
    (local.set $lower-case (i8x16.splat (i32.const 0x20)))
    ;; What follows the text must not pass for more digits.
    (v128.store (local.get $end) (v128.const i64x2 0 0))

    (block $found
      (loop $chunk
        ;; A digit before a point or an exponent.
        (v128.and
          (local.tee $digits
            (i8x16.lt_u (i8x16.sub (local.tee $bytes (v128.load (local.get $at))) (local.get $zero)) (local.get $ten)))
          (v128.or
            (i8x16.eq (local.tee $next (v128.load offset=1 (local.get $at))) (local.get $point))
            (i8x16.eq (v128.or (local.get $next) (local.get $lower-case)) (local.get $e))))
        ;; A minus, a zero, and no further digit.
        (v128.and
          (v128.and
            (i8x16.eq (v128.load (i32.sub (local.get $at) (i32.const 1))) (local.get $minus))
            (i8x16.eq (local.get $bytes) (local.get $zero)))
          (i8x16.ge_u (i8x16.sub (local.get $next) (local.get $zero)) (local.get $ten)))
        (br_if $found (v128.any_true (v128.or)))

        ;; `$run` counts the digits with which the chunk before ended.
        (local.set $others (i32.xor (i8x16.bitmask (local.get $digits)) (i32.const -1)))
        (br_if $found (i32.ge_u (i32.add (local.get $run) (i32.ctz (local.get $others))) (i32.const 16)))
        (local.set $run (i32.clz (i32.shl (local.get $others) (i32.const 16))))

        (br_if $chunk (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 16))) (local.get $end))))
      (return (i32.const 0)))
    (i32.const 1))

  ;; The text must be valid JSON, and the 16 bytes after it are overwritten. It finds the same numbers as `ODD_NUMBER` in numbers.js.
  (func (export "has-odd-number") (param $at i32) (param $length i32) (result i32)
    (local $end i32) (local $byte i32) (local $start i32) (local $point i32) (local $chunk v128)
    (local.set $end (i32.add (local.get $at) (local.get $length)))
    (if (i32.eqz (call $may-have-odd-number (local.get $at) (local.get $end))) (then (return (i32.const 0))))

    (loop $token
      (if (i32.ge_u (local.get $at) (local.get $end)) (then (return (i32.const 0))))
      (local.set $byte (i32.load8_u (local.get $at)))
      (local.set $start (local.get $at))
      (local.set $at (i32.add (local.get $at) (i32.const 1)))

      ;; Skip a string.
      (if (i32.eq (local.get $byte) (i32.const 0x22 (; quote ;)))
        (then
          (loop $character
            ;; Move to the next quote or backslash, 16 bytes at a time.
            (if (i32.le_u (i32.add (local.get $at) (i32.const 16)) (local.get $end))
              (then
                (local.set $chunk (v128.load (local.get $at)))
                (local.set $at
                  (i32.add
                    (local.get $at)
                    (i32.ctz
                      (i32.or
                        (i32.const 0x8000)
                        (i8x16.bitmask
                          (v128.or
                            (i8x16.eq (local.get $chunk) (i8x16.splat (i32.const 0x22 (; quote ;))))
                            (i8x16.eq (local.get $chunk) (i8x16.splat (i32.const 0x5c (; backslash ;))))))))))))
            (local.set $byte (i32.load8_u (local.get $at)))
            (local.set $at (i32.add (local.get $at) (i32.const 1)))
            (br_if $token (i32.eq (local.get $byte) (i32.const 0x22 (; quote ;))))
            (br_if $character (i32.ne (local.get $byte) (i32.const 0x5c (; backslash ;))))
            (local.set $at (i32.add (local.get $at) (i32.const 1)))
            (br $character))))

      ;; Skip anything else but a number's first digit.
      (br_if $token (i32.gt_u (i32.sub (local.get $byte) (i32.const 0x30 (; 0 ;))) (i32.const 9)))

      ;; Move past its digits and its point. An exponent is always odd.
      (local.set $point (i32.const 0))
      (block $past
        (loop $digit
          (br_if $past (i32.ge_u (local.get $at) (local.get $end)))
          (local.set $byte (i32.load8_u (local.get $at)))
          (if (i32.gt_u (i32.sub (local.get $byte) (i32.const 0x30 (; 0 ;))) (i32.const 9))
            (then
              (if (i32.eq (i32.or (local.get $byte) (i32.const 0x20)) (i32.const 0x65 (; e or E ;)))
                (then (return (i32.const 1))))
              (br_if $past (i32.ne (local.get $byte) (i32.const 0x2e (; point ;))))
              (local.set $point (i32.const 1))))
          (local.set $at (i32.add (local.get $at) (i32.const 1)))
          (br $digit)))

      ;; More digits than a double keeps.
      (if (i32.ge_u (i32.sub (local.get $at) (local.get $start)) (i32.const 16)) (then (return (i32.const 1))))

      (if (local.get $point)
        (then
          ;; A fraction that ends in a zero.
          (if (i32.eq (i32.load8_u (i32.sub (local.get $at) (i32.const 1))) (i32.const 0x30 (; 0 ;)))
            (then (return (i32.const 1))))
          ;; One so small that it would be written with an exponent.
          (br_if $token (i32.le_u (i32.sub (local.get $at) (local.get $start)) (i32.const 8)))
          (br_if $token (i64.ne (i64.load (local.get $start)) (i64.const 0x3030303030302e30 (; 0.000000 ;))))
          (return (i32.const 1))))

      ;; Minus zero. The byte before the text is readable, and at worst causes a closer look.
      (br_if $token (i32.ne (i32.load16_u (i32.sub (local.get $start) (i32.const 1))) (i32.const 0x302d (; -0 ;)))))
    (i32.const 1)))
