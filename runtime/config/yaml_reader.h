/*
 * libyaml's stream of events, with messages that a person can act on. It refuses tags of the
 * author's own and, unless it is lenient, aliases. Its messages never quote the text.
 */
#pragma once

#include <stdbool.h>
#include <yaml.h>

#include "runtime/base/buf.h"
#include "runtime/base/error.h"

#define YAML_ENTRY_ADVICE "expected \"key: value\", with a space after the colon"

struct yaml_reader {
    yaml_event_t event; /* the current one; may be read directly */
    yaml_parser_t parser;
    const char *path;
    const struct buf *text;
    bool is_lenient; /* may be set, to pass on aliases and any no-break space that is quoted */
};

/* Borrows both. The text is UTF-8, or UTF-16 with a byte order mark. The reader must not move. */
void yaml_reader_init(struct yaml_reader *reader, const char *path, const struct buf *text);
void yaml_reader_release(struct yaml_reader *reader);

int yaml_reader_next(struct yaml_reader *reader, struct error *err);

/* Of the current event, counting from 1. */
size_t yaml_reader_line(const struct yaml_reader *reader);
/* NULL unless the current event is a scalar. */
const char *yaml_reader_scalar(const struct yaml_reader *reader);
/* Whether the current event is a scalar that says nothing: empty, "~" or null. */
bool yaml_reader_is_blank(const struct yaml_reader *reader);
/* Whether the current event is a key with no colon after it, as b is in {a: 1, b}. */
bool yaml_reader_key_lacks_colon(const struct yaml_reader *reader);

/* An ERROR_INVALID that starts with the path and the line of the current event. */
#define yaml_reader_fail(reader, err, ...)         \
    (error_write(err, ERROR_INVALID, __VA_ARGS__), \
     error_prefix(err, "%s:%zu", (reader)->path, yaml_reader_line(reader)))
