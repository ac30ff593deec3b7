/*
 * JSON, with comments. jansson decodes the strings, but cannot do the rest: it keeps neither lines
 * nor a number's digits.
 */
#include <string.h>

#include "cmd/outline.h"
#include "runtime/base/alloc.h"
#include "runtime/base/json.h"
#include "runtime/base/text.h"

#define WORD_CHARACTERS "+-.0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

struct scanner {
    struct outline *outline;
    const char *at;
    size_t line;
};

#define scanner_fail(scanner, err, ...) \
    outline_fail((scanner)->outline, (scanner)->line, err, __VA_ARGS__)

static int unexpected(const struct scanner *scanner, const char *wanted, struct error *err)
{
    static const struct {
        const char *start, *advice;
    } strays[] = {
        { "'", "JSON takes double quotes, not single ones" },
        { "\u201c", "replace the curly quotes with straight ones" },
        { "\u201d", "replace the curly quotes with straight ones" },
        { "\u00a0", "replace the no-break space (U+00A0) with an ordinary one" },
        { "`", "remove the Markdown fence (```)" },
        { "#", "a comment in JSON starts with //" },
        { "/*", "this comment is not closed" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(strays); i++)
        if (text_starts_with(scanner->at, strays[i].start))
            return scanner_fail(scanner, err, "%s", strays[i].advice);
    return scanner_fail(scanner, err, "not valid JSON: expected %s%s", wanted,
                        *scanner->at ? "" : ", but the file ends");
}

static void skip_blanks(struct scanner *scanner)
{
    for (;;) {
        const char *at = scanner->at, *end = at + strspn(at, " \t\n");

        if (text_starts_with(at, "//"))
            end = strchrnul(at, '\n');
        else if (text_starts_with(at, "/*") && strstr(at + 2, "*/"))
            end = strstr(at + 2, "*/") + 2;
        if (end == at)
            return;
        for (; scanner->at < end; scanner->at++)
            scanner->line += *scanner->at == '\n';
    }
}

static bool take(struct scanner *scanner, char mark)
{
    skip_blanks(scanner);
    if (*scanner->at != mark)
        return false;
    scanner->at++;
    return true;
}

static int read_string(struct scanner *scanner, json_t **out, struct error *err)
{
    const char *end = scanner->at + 1;

    for (; *end != '"'; end++) {
        if (*end == '\t')
            return scanner_fail(scanner, err, "write a tab inside quotes as \\t");
        if (!*end || *end == '\n')
            return scanner_fail(scanner, err,
                                "a quote is not closed on this line; write a line break as \\n");
        end += *end == '\\' && end[1];
    }
    *out = json_loadb(scanner->at, (size_t)(end + 1 - scanner->at), JSON_DECODE_ANY, NULL);
    if (!*out)
        return scanner_fail(scanner, err,
                            "the text holds a control character or a bad escape; write a "
                            "backslash as \\\\");
    scanner->at = end + 1;
    return 0;
}

static int read_literal(struct scanner *scanner, struct slot slot, struct error *err)
{
    AUTO(memory_release) char *word = xstrndup(scanner->at, strspn(scanner->at, WORD_CHARACTERS));
    AUTO(json_release)
    json_t *valid = json_loads(word, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);

    if (!*word)
        return unexpected(scanner, "a value", err);
    if (!valid)
        return scanner_fail(scanner, err,
                            "not valid JSON: expected a number, true, false, null or text in "
                            "double quotes");
    scanner->at += strlen(word);
    return outline_add(scanner->outline, slot, ENTRY_LITERAL, word, NULL, err);
}

static int read_key(struct scanner *scanner, json_t **out, struct error *err)
{
    if (*scanner->at != '"')
        return unexpected(scanner, "a key in double quotes", err);
    if (read_string(scanner, out, err) < 0)
        return -1;
    return take(scanner, ':') ? 0 : unexpected(scanner, "a colon after the key", err);
}

/* NOLINTBEGIN(misc-no-recursion): OUTLINE_MAX_DEPTH bounds it */
static int read_value(struct scanner *scanner, struct slot slot, struct error *err);

static int read_children(struct scanner *scanner, struct entry *parent, struct error *err)
{
    bool is_list = parent->kind == ENTRY_LIST;
    char closer = is_list ? ']' : '}';

    if (take(scanner, closer))
        return 0;
    for (;;) {
        AUTO(json_release) json_t *key = NULL;
        size_t line = scanner->line;

        if ((!is_list && read_key(scanner, &key, err) < 0) ||
            read_value(scanner, (struct slot){ parent, json_string_value(key), line }, err) < 0)
            return -1;
        if (take(scanner, closer))
            return 0;
        if (!take(scanner, ','))
            return unexpected(scanner, is_list ? "a comma or ]" : "a comma or }", err);
        line = scanner->line;
        if (take(scanner, closer))
            return outline_fail(scanner->outline, line, err,
                                "remove the trailing comma: JSON allows none before %c", closer);
    }
}

static int read_value(struct scanner *scanner, struct slot slot, struct error *err)
{
    AUTO(json_release) json_t *string = NULL;
    bool is_list = take(scanner, '[');
    struct entry *entry;

    if (is_list || take(scanner, '{')) {
        if (outline_add(scanner->outline, slot, is_list ? ENTRY_LIST : ENTRY_MAPPING, NULL, &entry,
                        err) < 0)
            return -1;
        return read_children(scanner, entry, err);
    }
    if (*scanner->at != '"')
        return read_literal(scanner, slot, err);
    if (read_string(scanner, &string, err) < 0)
        return -1;
    return outline_add(scanner->outline, slot, ENTRY_QUOTED, json_string_value(string), NULL, err);
}
/* NOLINTEND(misc-no-recursion) */

int outline_read_json(struct outline *outline, struct buf *text, struct error *err)
{
    struct scanner scanner = { outline, buf_text(text), 1 };

    skip_blanks(&scanner);
    if (*scanner.at && read_value(&scanner, (struct slot){ .line = scanner.line }, err) < 0)
        return -1;
    skip_blanks(&scanner);
    if (*scanner.at == '{')
        return scanner_fail(&scanner, err, "a second document starts here; a file holds one");
    return *scanner.at ? unexpected(&scanner, "the end of the file", err) : 0;
}
