// Reads JSON numbers.

#include "reader.h"

enum {
    // So many digits always fit in 63 bits.
    LONGEST_INTEGER = 18,
    // So many digits always come back the same from a double.
    LONGEST_DECIMAL = 15,
    // Python writes a number below 0.0001 with an exponent.
    SMALLEST_DECIMAL_INVERSE = 10000,
};

typedef struct {
    bool is_negative;
    bool has_exponent;
    ptrdiff_t whole_digits;
    ptrdiff_t fraction_digits;
    // The digits on both sides of the point, as one number. It wraps around if there are too many.
    uint64_t digits;
} Number;

// Appends the digits at the reader to `digits`, and counts them.
static ptrdiff_t scan_digits(Reader *reader, uint64_t *digits) {
    const char *at = reader->at;
    uint64_t value = *digits;
    for (; *at >= '0' && *at <= '9'; at++) {
        value = value * 10 + (uint64_t)(*at - '0');
    }
    ptrdiff_t count = at - reader->at;
    reader->at = at;
    *digits = value;
    return count;
}

static inline bool scan_number(Reader *reader, Number *number) {
    *number = (Number){.is_negative = *reader->at == '-'};
    reader->at += number->is_negative;
    bool starts_with_zero = *reader->at == '0';
    number->whole_digits = scan_digits(reader, &number->digits);
    if (number->whole_digits == 0 || (starts_with_zero && number->whole_digits > 1)) {
        return false;
    }
    if (*reader->at == '.') {
        reader->at++;
        number->fraction_digits = scan_digits(reader, &number->digits);
        if (number->fraction_digits == 0) {
            return false;
        }
    }
    number->has_exponent = *reader->at == 'e' || *reader->at == 'E';
    if (!number->has_exponent) {
        return true;
    }
    reader->at += reader->at[1] == '+' || reader->at[1] == '-' ? 2 : 1;
    uint64_t exponent = 0;
    return scan_digits(reader, &exponent) > 0;
}

bool skip_number(Reader *reader) {
    Number number;
    return scan_number(reader, &number);
}

static bool is_plain_integer(const Number *number) {
    bool is_negative_zero = number->is_negative && number->digits == 0;
    return !number->has_exponent && number->fraction_digits == 0 && number->whole_digits <= LONGEST_INTEGER &&
           !is_negative_zero;
}

// Gives `value` if the number is a decimal that Python is sure to spell in the same way.
static bool is_plain_decimal(const Number *number, double *value) {
    bool has_spare_zero = number->fraction_digits > 1 && number->digits % 10 == 0;
    if (number->has_exponent || number->fraction_digits == 0 || has_spare_zero ||
        number->whole_digits + number->fraction_digits > LONGEST_DECIMAL) {
        return false;
    }
    uint64_t scale = 1;
    for (ptrdiff_t place = 0; place < number->fraction_digits; place++) {
        scale *= 10;
    }
    // Both are exact as doubles, so the quotient is correctly rounded.
    double size = (double)number->digits / (double)scale;
    *value = number->is_negative ? -size : size;
    return number->digits == 0 || number->digits >= scale / SMALLEST_DECIMAL_INVERSE;
}

PyObject *read_number(Reader *reader) {
    const char *start = reader->at;
    Number number;
    if (!scan_number(reader, &number)) {
        return NULL;
    }
    if (is_plain_integer(&number)) {
        long long size = (long long)number.digits;
        return PyLong_FromLongLong(number.is_negative ? -size : size);
    }
    double decimal;
    if (is_plain_decimal(&number, &decimal)) {
        return PyFloat_FromDouble(decimal);
    }
    PyObject *text = PyUnicode_DecodeUTF8(start, reader->at - start, NULL);
    PyObject *value = text ? PyObject_CallFunctionObjArgs(reader->read_number, text, NULL) : NULL;
    Py_DecRef(text);
    return value;
}
