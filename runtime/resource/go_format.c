#include "runtime/resource/go_format.h"

#include <float.h>
#include <math.h>
#include <string.h>
#include <utf8proc.h>

#include "runtime/base/alloc.h"

/* The letter that follows the backslash, if `c` is among `specials`; else 0. */
static char escape_letter(int32_t c, const char *specials)
{
    static const char characters[] = "\"\\\a\b\f\n\r\t\v", letters[] = "\"\\abfnrtv";

    if (c <= 0 || c >= 0x80 || !strchr(specials, c))
        return '\0';
    return letters[strchr(characters, c) - characters];
}

/* Letters, marks, numbers, punctuation and symbols, and of spaces only the plain one. */
static bool is_graphic(int32_t c)
{
    utf8proc_category_t category = utf8proc_category(c);

    return c == ' ' || (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_SO);
}

void go_append_escaped(struct buf *out, const char *text, size_t length)
{
    const uint8_t *at = (const uint8_t *)text, *end = at + length;

    while (at < end) {
        int32_t c;
        utf8proc_ssize_t width = utf8proc_iterate(at, end - at, &c);
        char letter = escape_letter(c, "\"\\\a\b\f\n\r\t\v");

        if (letter)
            buf_append(out, (char[]){ '\\', letter }, 2);
        else if (width > 0 && is_graphic(c))
            buf_append(out, at, (size_t)width);
        else if (width <= 1)
            buf_printf(out, "\\x%02x", *at);
        else if (c <= 0xffff)
            buf_printf(out, "\\u%04x", (unsigned)c);
        else
            buf_printf(out, "\\U%08x", (unsigned)c);
        at += MAX(width, 1);
    }
}

static void append_string(struct buf *out, const char *text, size_t length)
{
    const uint8_t *at = (const uint8_t *)text, *end = at + length;

    buf_append_text(out, "\"");
    while (at < end) {
        int32_t c;
        utf8proc_ssize_t width = utf8proc_iterate(at, end - at, &c);
        char letter = escape_letter(c, "\"\\\n\r\t");

        if (letter)
            buf_append(out, (char[]){ '\\', letter }, 2);
        else if (c < ' ' || c == '<' || c == '>' || c == '&' || c == 0x2028 || c == 0x2029)
            buf_printf(out, "\\u%04x", c < 0 ? 0xfffd : (unsigned)c);
        else
            buf_append(out, at, (size_t)width);
        at += MAX(width, 1);
    }
    buf_append_text(out, "\"");
}

/* The fewest digits that read back as the same number, with a power only if it is tiny or huge. */
static void append_real(struct buf *out, double number)
{
    char text[32], digits[DBL_DECIMAL_DIG + 1];
    int count = 0, decimals = fabs(number) < DBL_MIN ? 0 : DBL_DIG - 1;

    do
        snprintf(text, sizeof text, "%.*e", decimals++, fabs(number));
    while (strtod(text, NULL) != fabs(number));

    const char *at = text;
    for (; *at != 'e'; at++)
        if (*at != '.')
            digits[count++] = *at;
    while (count > 1 && digits[count - 1] == '0')
        count--;
    digits[count] = '\0';

    static const char zeros[] = "00000000000000000000";
    int power = (int)strtol(at + 1, NULL, 10), whole = power + 1;
    buf_append_text(out, signbit(number) ? "-" : "");
    if (power < -6 || power > 20)
        buf_printf(out, "%c%s%se%+d", digits[0], count > 1 ? "." : "", digits + 1, power);
    else if (whole <= 0)
        buf_printf(out, "0.%.*s%s", -whole, zeros, digits);
    else if (whole >= count)
        buf_printf(out, "%s%.*s", digits, whole - count, zeros);
    else
        buf_printf(out, "%.*s.%s", whole, digits, digits + whole);
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* NOLINTNEXTLINE(misc-no-recursion): the JSON parser bounds the depth */
static void append_object(struct buf *out, const json_t *object)
{
    const char **keys = xcalloc(json_object_size(object) + 1, sizeof *keys), *key;
    size_t count = 0;
    json_t *member;

    json_object_foreach((json_t *)object, key, member)
        keys[count++] = key;
    qsort(keys, count, sizeof *keys, compare_keys);
    buf_append_text(out, "{");
    for (size_t i = 0; i < count; i++) {
        buf_append_text(out, i ? "," : "");
        append_string(out, keys[i], strlen(keys[i]));
        buf_append_text(out, ":");
        go_append_json(out, json_object_get(object, keys[i]));
    }
    buf_append_text(out, "}");
    free(keys);
}

/* NOLINTNEXTLINE(misc-no-recursion): the JSON parser bounds the depth */
void go_append_json(struct buf *out, const json_t *value)
{
    if (json_is_object(value)) {
        append_object(out, value);
    } else if (json_is_array(value)) {
        buf_append_text(out, "[");
        JSON_FOREACH(element, value) {
            buf_append_text(out, element_index ? "," : "");
            go_append_json(out, element);
        }
        buf_append_text(out, "]");
    } else if (json_is_string(value)) {
        append_string(out, json_string_value(value), json_string_length(value));
    } else if (json_is_real(value)) {
        append_real(out, json_real_value(value));
    } else {
        json_append(out, value);
    }
}

json_t *go_parse_json(const char *text, size_t length)
{
    json_error_t problem;
    json_t *value = json_loadb(text, length, JSON_ALLOW_NUL, &problem);

    if (!value && json_error_code(&problem) == json_error_numeric_overflow)
        return json_loadb(text, length, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
    return value;
}
