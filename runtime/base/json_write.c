/*
 * Writes what jansson's compact form would, several times as fast: jansson looks for cycles through
 * a hash table and decodes every character. Each change to the store is written twice.
 */
#include <string.h>

#include "runtime/base/json.h"

static void put(struct buf *out, char byte)
{
    *buf_reserve(out, 1) = (uint8_t)byte;
    out->length++;
}

static void write_string(struct buf *out, const char *text, size_t length)
{
    static const char letters[] = { ['\b'] = 'b', ['\f'] = 'f', ['\n'] = 'n', ['\r'] = 'r',
                                    ['\t'] = 't', ['"'] = '"',  ['\\'] = '\\' };
    size_t written = 0;

    put(out, '"');
    for (size_t i = 0; i < length; i++) {
        uint8_t byte = (uint8_t)text[i];

        if (byte >= ' ' && byte != '"' && byte != '\\')
            continue;
        buf_append(out, text + written, i - written);
        written = i + 1;
        if (letters[byte])
            buf_append(out, (char[]){ '\\', letters[byte] }, 2);
        else
            buf_printf(out, "\\u%04X", byte);
    }
    buf_append(out, text + written, length - written);
    put(out, '"');
}

static void write_integer(struct buf *out, int64_t value)
{
    char digits[20], *end = digits + sizeof digits, *first = end;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;

    do
        *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    if (value < 0)
        put(out, '-');
    buf_append(out, first, (size_t)(end - first));
}

/* NOLINTBEGIN(misc-no-recursion): no value is much deeper than jansson's reader allows */
static void write_object(struct buf *out, json_t *object)
{
    void *first = json_object_iter(object);

    put(out, '{');
    for (void *member = first; member; member = json_object_iter_next(object, member)) {
        if (member != first)
            put(out, ',');
        write_string(out, json_object_iter_key(member), json_object_iter_key_len(member));
        put(out, ':');
        json_append(out, json_object_iter_value(member));
    }
    put(out, '}');
}

static void write_array(struct buf *out, const json_t *array)
{
    put(out, '[');
    JSON_FOREACH(item, array) {
        if (item_index > 0)
            put(out, ',');
        json_append(out, item);
    }
    put(out, ']');
}

static int on_dump(const char *bytes, size_t length, void *out)
{
    buf_append(out, bytes, length);
    return 0;
}

void json_append(struct buf *out, const json_t *value)
{
    if (json_is_object(value))
        write_object(out, (json_t *)value);
    else if (json_is_array(value))
        write_array(out, value);
    else if (json_is_string(value))
        write_string(out, json_string_value(value), json_string_length(value));
    else if (json_is_integer(value))
        write_integer(out, json_integer_value(value));
    else if (json_is_boolean(value))
        buf_append_text(out, json_is_true(value) ? "true" : "false");
    else
        json_dump_callback(value, on_dump, out, JSON_ENCODE_ANY);
}
/* NOLINTEND(misc-no-recursion) */

size_t json_byte_count(const json_t *value)
{
    AUTO(buf_release) struct buf text = { 0 };

    json_append(&text, value);
    return text.length;
}
