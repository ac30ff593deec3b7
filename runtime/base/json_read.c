/*
 * A quick reader for text that the node wrote itself with json_append. It knows the compact form's
 * structure and its plainest values. Any other value is jansson's to read, and so is a whole text
 * in which anything is unexpected. Hence both give the same result, and the same error.
 */
#include <string.h>

#include "runtime/base/json.h"

#define MAX_DEPTH 64
#define MAX_PLAIN_DIGITS 18

struct reader {
    const char *at, *end;
    int depth;
};

static json_t *read_value(struct reader *reader);

static bool take(struct reader *reader, char wanted)
{
    bool is_there = reader->at < reader->end && *reader->at == wanted;

    reader->at += is_there;
    return is_there;
}

/* Takes a string in which each byte stands for itself. */
static bool take_plain_string(struct reader *reader, const char **out_text, size_t *out_length)
{
    const char *at = reader->at;

    if (at == reader->end || *at++ != '"')
        return false;
    while (at < reader->end && *at >= ' ' && *at <= '~' && *at != '"' && *at != '\\')
        at++;
    if (at == reader->end || *at != '"')
        return false;
    *out_text = reader->at + 1;
    *out_length = (size_t)(at - *out_text);
    reader->at = at + 1;
    return true;
}

static bool take_plain_integer(struct reader *reader, int64_t *out)
{
    const char *at = reader->at;

    for (*out = 0; at < reader->end && *at >= '0' && *at <= '9'; at++) {
        if (at - reader->at == MAX_PLAIN_DIGITS || (at > reader->at && *out == 0))
            return false;
        *out = *out * 10 + (*at - '0');
    }
    if (at == reader->at || at == reader->end || (*at != ',' && *at != ']' && *at != '}'))
        return false;
    reader->at = at;
    return true;
}

static bool take_word(struct reader *reader, const char *word)
{
    size_t length = strlen(word);
    bool is_there =
        (size_t)(reader->end - reader->at) >= length && memcmp(reader->at, word, length) == 0;

    reader->at += is_there ? length : 0;
    return is_there;
}

static json_t *read_by_jansson(struct reader *reader)
{
    json_error_t place;
    json_t *value =
        json_loadb(reader->at, (size_t)(reader->end - reader->at),
                   JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &place);

    reader->at += value ? place.position : 0;
    return value;
}

/* NOLINTBEGIN(misc-no-recursion): MAX_DEPTH bounds it */
static bool read_member(struct reader *reader, json_t *object)
{
    size_t count = json_object_size(object), length;
    const char *key;

    return take_plain_string(reader, &key, &length) && take(reader, ':') &&
           json_object_setn_new_nocheck(object, key, length, read_value(reader)) == 0 &&
           json_object_size(object) > count;
}

/* Takes `container`, whose opening bracket has been read. */
static json_t *read_container(struct reader *reader, json_t *container, char closer)
{
    AUTO(json_release) json_t *value = container;

    if (take(reader, closer))
        return MOVE(value);
    if (++reader->depth > MAX_DEPTH)
        return NULL;
    do {
        if (json_is_object(value) ? !read_member(reader, value)
                                  : json_array_append_new(value, read_value(reader)) < 0)
            return NULL;
    } while (take(reader, ','));
    reader->depth--;
    return take(reader, closer) ? MOVE(value) : NULL;
}

static json_t *read_value(struct reader *reader)
{
    const char *text;
    size_t length;
    int64_t number;

    if (take_plain_string(reader, &text, &length))
        return json_stringn_nocheck(text, length);
    if (take(reader, '{'))
        return read_container(reader, json_object(), '}');
    if (take(reader, '['))
        return read_container(reader, json_array(), ']');
    if (take_plain_integer(reader, &number))
        return json_integer(number);
    if (take_word(reader, "true"))
        return json_true();
    if (take_word(reader, "false"))
        return json_false();
    /* After a space, jansson would go on to read a container, unaware of how deep we are. */
    return reader->at<reader->end && * reader->at> ' ' ? read_by_jansson(reader) : NULL;
}
/* NOLINTEND(misc-no-recursion) */

int json_parse_own(const void *bytes, size_t length, json_t **out, struct error *err)
{
    struct reader reader = { bytes, (const char *)bytes + length };
    AUTO(json_release) json_t *value = read_value(&reader);

    if (reader.at != reader.end || !(json_is_object(value) || json_is_array(value)))
        return json_parse(bytes, length, out, err);
    *out = MOVE(value);
    return 0;
}
