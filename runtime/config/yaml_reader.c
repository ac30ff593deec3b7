#include "runtime/config/yaml_reader.h"

#include <assert.h>
#include <string.h>

#include "runtime/base/text.h"

#define NO_BREAK_SPACE "\u00a0"
#define NO_BREAK_SPACE_ADVICE "replace the no-break space (U+00A0) with an ordinary one"

void yaml_reader_init(struct yaml_reader *reader, const char *path, const struct buf *text)
{
    *reader = (struct yaml_reader){ .path = path, .text = text };

    int ready = yaml_parser_initialize(&reader->parser);
    assert(ready);
    yaml_parser_set_input_string(&reader->parser, buf_data(text), text->length);
}

void yaml_reader_release(struct yaml_reader *reader)
{
    yaml_event_delete(&reader->event);
    yaml_parser_delete(&reader->parser);
}

/* Enough of a decoder to find line ends and stray characters in either encoding. */
struct cursor {
    const uint8_t *at, *end;
    bool wide, big_endian;
};

static struct cursor cursor_over(const struct buf *text, size_t length)
{
    const uint8_t *bytes = buf_data(text);
    uint64_t mark = text->length >= 2 ? bytes_read_uint(bytes, 2) : 0;

    return (struct cursor){ bytes, bytes + MIN(length, text->length),
                            .wide = mark == 0xfeff || mark == 0xfffe,
                            .big_endian = mark == 0xfeff };
}

/* The next code unit, or -1 at the end. */
static int cursor_next(struct cursor *cursor)
{
    const uint8_t *at = cursor->at;

    if (cursor->end - at < (cursor->wide ? 2 : 1))
        return -1;
    cursor->at += cursor->wide ? 2 : 1;
    if (!cursor->wide)
        return at[0];
    return cursor->big_endian ? at[0] << 8 | at[1] : at[1] << 8 | at[0];
}

static size_t line_at_offset(const struct buf *text, size_t offset)
{
    struct cursor cursor = cursor_over(text, offset);
    size_t line = 1;

    for (int unit; (unit = cursor_next(&cursor)) >= 0;)
        line += unit == '\n';
    return line;
}

/* Names what an editor or a paste from a web page leaves in a line. NULL if there is none. */
static const char *stray_character(const struct buf *text, size_t line)
{
    struct cursor cursor = cursor_over(text, text->length);
    int unit;

    while (line > 1 && (unit = cursor_next(&cursor)) >= 0)
        line -= unit == '\n';
    do
        unit = cursor_next(&cursor);
    while (unit == ' ' || unit == '-');
    if (unit == '\t')
        return "indent with spaces, not with a tab";
    if (unit == '`')
        return "remove the Markdown fence (```)";
    for (int previous = 0; unit >= 0 && unit != '\n' && unit != '#'; unit = cursor_next(&cursor)) {
        if (unit == 0xa0 && (cursor.wide || previous == 0xc2))
            return NO_BREAK_SPACE_ADVICE;
        previous = unit;
    }
    return NULL;
}

static int explain_failure(const struct yaml_reader *reader, struct error *err)
{
    const yaml_parser_t *parser = &reader->parser;
    const char *problem = parser->problem ? parser->problem : "out of memory";
    size_t line = parser->problem_mark.line + 1;

    if (parser->error == YAML_READER_ERROR)
        return error_set(err, ERROR_INVALID, "%s:%zu: %s; save the file as plain UTF-8 text",
                         reader->path, line_at_offset(reader->text, parser->problem_offset),
                         problem);

    const char *advice = stray_character(reader->text, line);
    /* The scanner notices an open quote or a missing colon some way after the line at fault. */
    if (!advice && parser->error == YAML_SCANNER_ERROR && parser->context) {
        line = parser->context_mark.line + 1;
        advice = stray_character(reader->text, line);
    }
    if (!advice && text_equal(parser->context, "while scanning a simple key"))
        advice = YAML_ENTRY_ADVICE;
    if (advice)
        return error_set(err, ERROR_INVALID, "%s:%zu: %s", reader->path, line, advice);
    return error_set(err, ERROR_INVALID, "%s:%zu: not valid YAML: %s%s%s", reader->path, line,
                     problem, parser->context ? " " : "", parser->context ? parser->context : "");
}

static int check_scalar(const struct yaml_reader *reader, struct error *err)
{
    const yaml_event_t *event = &reader->event;
    const char *tag = (const char *)event->data.scalar.tag;
    bool may_be_any_text =
        reader->is_lenient && event->data.scalar.style != YAML_PLAIN_SCALAR_STYLE;

    if (tag && !text_equal(tag, YAML_STR_TAG) && !text_equal(tag, YAML_INT_TAG))
        return yaml_reader_fail(reader, err, "YAML tags are not supported");
    if (memchr(event->data.scalar.value, '\0', event->data.scalar.length))
        return yaml_reader_fail(reader, err, "the text holds a NUL character");
    if (!may_be_any_text && strstr((const char *)event->data.scalar.value, NO_BREAK_SPACE))
        return yaml_reader_fail(reader, err, NO_BREAK_SPACE_ADVICE);
    return 0;
}

int yaml_reader_next(struct yaml_reader *reader, struct error *err)
{
    yaml_event_delete(&reader->event);
    if (!yaml_parser_parse(&reader->parser, &reader->event))
        return explain_failure(reader, err);
    if (reader->event.type == YAML_ALIAS_EVENT && !reader->is_lenient)
        return yaml_reader_fail(reader, err, "YAML aliases are not supported; write the value out");
    return reader->event.type == YAML_SCALAR_EVENT ? check_scalar(reader, err) : 0;
}

size_t yaml_reader_line(const struct yaml_reader *reader)
{
    return reader->event.start_mark.line + 1;
}

const char *yaml_reader_scalar(const struct yaml_reader *reader)
{
    if (reader->event.type != YAML_SCALAR_EVENT)
        return NULL;
    return (const char *)reader->event.data.scalar.value;
}

bool yaml_reader_is_blank(const struct yaml_reader *reader)
{
    static const char *const nulls[] = { "~", "null", "Null", "NULL" };
    const char *text = yaml_reader_scalar(reader);

    return text && (!*text || (reader->event.data.scalar.plain_implicit &&
                               text_index(text, nulls, ARRAY_SIZE(nulls)) >= 0));
}

bool yaml_reader_key_lacks_colon(const struct yaml_reader *reader)
{
    /* The events are the same as for an empty value, so only the parser's state tells. */
    return reader->parser.state == YAML_PARSE_FLOW_MAPPING_EMPTY_VALUE_STATE;
}
